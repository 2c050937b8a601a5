package http1

import (
	"bufio"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/socket"
)

func TestMain(m *testing.M) {
	testkit.Main(m, goleak.IgnoreAnyFunction("net/http.(*conn).closeWriteAndWait")) // a sleep that Close does not end
}

type server interface {
	Serve(net.Listener) error
	Close() error
}

// A link joins callers and servers, through TLS unless it is zero.
type link struct{ server, client *tls.Config }

func secureLink(t testing.TB) (l link) {
	l.server, l.client = testkit.TLS(t)
	l.server.NextProtos = []string{"h2", "http/1.1"}
	return l
}

func eachLink(t *testing.T, test func(*testing.T, link)) {
	t.Run("plain", func(t *testing.T) { test(t, link{}) })
	t.Run("TLS", func(t *testing.T) { test(t, secureLink(t)) })
}

// start runs a Server until the test ends.
func (l link) start(t testing.TB, std *http.Server) (s *Server, addr string) {
	t.Helper()
	if !socket.Supported {
		t.Skip("requests are left to net/http on this system")
	}
	if std.ErrorLog == nil {
		std.ErrorLog = log.New(io.Discard, "", 0)
	}
	std.TLSConfig = l.server
	s = NewServer(std)
	return s, run(t, s, testkit.Listen(t))
}

func run(t testing.TB, s server, ln net.Listener) (addr string) {
	t.Helper()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = s.Serve(ln)
	}()
	t.Cleanup(func() {
		_ = s.Close()
		<-ended
	})
	return ln.Addr().String()
}

func serving(f http.HandlerFunc) *http.Server {
	return &http.Server{Handler: f, ReadHeaderTimeout: time.Minute}
}

// A caller is a client that writes its own bytes.
type caller struct {
	socket.Stream
	t  testing.TB
	in *bufio.Reader
}

func (l link) dial(t testing.TB, addr string) caller {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testkit.MaxWait))
	stream := conn.(socket.Stream)
	if l.client != nil {
		stream = tls.Client(conn, l.client)
	}
	return caller{stream, t, bufio.NewReader(stream)}
}

const get = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"

func (c caller) send(text string) {
	c.t.Helper()
	if _, err := io.WriteString(c, text); err != nil {
		c.t.Fatal(err)
	}
}

// expect reads a response with the given body, and reports whether it was the last.
func (c caller) expect(want string) (last bool) {
	c.t.Helper()
	resp, err := http.ReadResponse(c.in, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	defer resp.Body.Close()
	if got, err := io.ReadAll(resp.Body); err != nil || string(got) != want {
		c.t.Fatalf("got %s %.100q, %v; want %.100q", resp.Status, got, err, want)
	}
	return resp.Close
}

func (c caller) expectEnd() {
	c.t.Helper()
	if rest, err := io.ReadAll(c.in); err != nil || len(rest) > 0 {
		c.t.Fatalf("got %.100q, %v; want the end", rest, err)
	}
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(testkit.MaxWait):
		t.Fatal("still waiting")
		panic("unreachable")
	}
}

// isOwn reports whether w belongs to a request that a Server serves itself.
func isOwn(w http.ResponseWriter) bool {
	_, ok := w.(*response)
	return ok
}

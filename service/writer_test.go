package service_test

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/gateway/zuul"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/service"
)

// A site is a running service and a client for it.
type site struct {
	instance
	*http.Client
	tls *tls.Config // nil for plain HTTP
}

// eachServer runs check against app on each of the servers that a service has.
func eachServer(t *testing.T, app service.App, args []string, check func(*testing.T, site)) {
	t.Helper()
	for _, name := range []string{"plain", "tls", "http2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			keys, transport := append([]string{"--virga.shutdown.linger=0"}, args...), &http.Transport{ForceAttemptHTTP2: name == "http2"}
			if name != "plain" {
				certificate, key, trusting := testkit.Certificate(t)
				keys = append(keys, "--server.ssl.certificate="+string(certificate), "--server.ssl.certificate-private-key="+string(key))
				transport.TLSClientConfig = &tls.Config{RootCAs: trusting.Transport.(*http.Transport).TLSClientConfig.RootCAs}
			}
			defer transport.CloseIdleConnections()
			check(t, site{launch(t, app, keys...), &http.Client{Transport: transport, Timeout: testkit.MaxWait}, transport.TLSClientConfig.Clone()})
		})
	}
}

func (s site) dial(t *testing.T) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", s.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testkit.MaxWait))
	if s.tls == nil {
		return conn
	}
	s.tls.ServerName = "127.0.0.1"
	return tls.Client(conn, s.tls)
}

func (s site) get(t *testing.T, path string) *http.Response {
	t.Helper()
	resp, err := s.Get(s.URL() + path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

// routeTo returns the keys of a gateway that forwards everything to backend.
func routeTo(backend instance) []string {
	return []string{"--zuul.routes.b=/**", "--b.ribbon.listOfServers=" + backend.Addr(), "--zuul.retryable=true", "--b.ribbon.ReadTimeout=30000"}
}

func TestTheWriterHasEveryOptionalMethodAndIsWrappedOnce(t *testing.T) {
	t.Parallel()
	type unwrapper interface{ Unwrap() http.ResponseWriter }
	left := map[string]chan struct{}{}
	for _, name := range []string{"plain", "tls", "http2"} {
		left[t.Name()+"/"+name] = make(chan struct{}, 2)
	}
	eachServer(t, ledger(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		full := w.(interface {
			http.Flusher
			http.Hijacker
			http.Pusher
			io.ReaderFrom
			io.StringWriter
			unwrapper
			CloseNotify() <-chan bool
		})
		_, twice := full.Unwrap().(unwrapper)
		control, never := http.NewResponseController(w), time.Time{}
		fmt.Fprintln(w, twice, control.EnableFullDuplex(), control.SetReadDeadline(never), control.SetWriteDeadline(never), len(full.CloseNotify()))
		full.Flush()
		<-full.CloseNotify()
		left[r.URL.RawQuery] <- struct{}{}
	})), nil, func(t *testing.T, s site) {
		for _, path := range []string{"/", "/health"} { // the second is only tried on the handler
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL()+path+"?"+t.Name(), nil)
			httpapi.SetTimeout(req.Header, time.Hour)
			resp, err := s.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			if got, _ := bufio.NewReader(resp.Body).ReadString('\n'); got != "false <nil> <nil> <nil> 0\n" {
				t.Errorf("%s: got %q", path, got)
			}
			_ = resp.Body.Close()
			select {
			case <-left[t.Name()]:
			case <-time.After(testkit.MaxWait):
				t.Errorf("%s: CloseNotify did not tell that the client left", path)
			}
		}
	})
}

func setHeadersAndPanic(h http.Header) {
	h.Set("Set-Cookie", "session=1")
	h.Set("Content-Encoding", "gzip")
	h.Set("Content-Length", "3")
	panic("a secret")
}

func (s site) expectPanicAnswered(t *testing.T, path string) {
	t.Helper()
	before := len(s.log.String())
	resp := s.get(t, path)
	status, body := testkit.Answer(resp, nil)
	if status != 500 || strings.TrimSpace(body) != `{"status":500,"error":"Internal Server Error"}` || len(resp.Cookies()) > 0 {
		t.Errorf("%s: got %d %q with %v", path, status, body, resp.Header)
	}
	if log := s.log.String()[before:]; strings.Count(log, "a secret") != 1 || !strings.Contains(log, "setHeadersAndPanic") {
		t.Errorf("%s: want the panic once, with its stack, in:\n%s", path, log)
	}
}

func (s site) expectRecorded(t *testing.T, status int) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint("the metric to record ", status), func() bool {
		_, page := testkit.Answer(s.Get(s.URL() + "/actuator/prometheus"))
		return strings.Contains(page, fmt.Sprintf(`status="%d"`, status))
	})
}

func TestAPanicIsAnsweredWith500(t *testing.T) {
	t.Parallel()
	panics := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { setHeadersAndPanic(w.Header()) })
	app := service.App{Name: "ledger", Build: func(svc *service.Service) (http.Handler, error) {
		svc.Manage("own", panics)
		return panics, nil
	}}
	eachServer(t, app, []string{"--management.endpoints.web.exposure.include=*"}, func(t *testing.T, s site) {
		for _, path := range []string{"/", "/health", "/actuator/own"} {
			s.expectPanicAnswered(t, path)
		}
		s.expectRecorded(t, 500)
	})
}

func TestAFiltersPanicIsAnsweredWith500(t *testing.T) {
	t.Parallel()
	app := zuul.App(func(_ *service.Service, opts *gateway.Options) error {
		opts.Filters.BeforeRouting = []gateway.Filter{func(x *gateway.Exchange) error {
			setHeadersAndPanic(x.Header())
			return nil
		}}
		return nil
	})
	eachServer(t, app, []string{"--virga.gateway.access-log=true"}, func(t *testing.T, s site) {
		s.expectPanicAnswered(t, "/a")
		s.expectRecorded(t, 500)
	})
}

func TestAGatewayRunsAPanickingHandlerOnce(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	backend := launch(t, ledger(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if runs.Add(1); r.URL.Path == "/begun" {
			fmt.Fprint(w, "a part")
		}
		panic("a secret")
	})))
	front := launch(t, zuul.App(nil), append(routeTo(backend), "--virga.shutdown.linger=0")...)
	front.expect(t, "GET /a", 500, `"error":"Internal Server Error"`)
	if status, body := send(t, http.MethodGet, front.URL()+"/begun", ""); status != 0 {
		t.Errorf("a part arrived as %d %q", status, body)
	}
	if n := runs.Load(); n != 2 {
		t.Errorf("two requests ran the handler %d times", n)
	}
}

// breaksOff begins a response, and ends it as the path says.
func breaksOff(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/unbegun":
		panic(http.ErrAbortHandler)
	case "/empty":
		w.WriteHeader(http.StatusNoContent)
		panic("late")
	case "/identity":
		w.Header().Set("Transfer-Encoding", "identity")
	}
	_, _ = w.Write(make([]byte, 5000))
	w.(http.Flusher).Flush()
	switch r.URL.Path {
	case "/whole":
	case "/panic":
		panic("midway")
	default:
		panic(http.ErrAbortHandler)
	}
}

func readResponse(conn net.Conn) error {
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err == nil {
		_, err = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()
	}
	return err
}

func (s site) expectBroken(t *testing.T, paths ...string) {
	t.Helper()
	for _, path := range append(paths, "/whole") {
		for _, version := range []string{"1.0", "1.1"} {
			conn := s.dial(t)
			fmt.Fprintf(conn, "GET %s HTTP/%s\r\nHost: localhost\r\n\r\n", path, version)
			if err := readResponse(conn); (err == nil) != (path == "/whole") {
				t.Errorf("%s in HTTP/%s ended with %v", path, version, err)
			}
		}
	}
}

func TestAPartIsNeverTakenForTheWhole(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	app := ledger(http.HandlerFunc(breaksOff))
	eachServer(t, app, nil, func(t *testing.T, s site) {
		if status, body := testkit.Answer(s.Get(s.URL() + "/panic")); status != 0 {
			t.Errorf("got %d with %d bytes", status, len(body))
		}
		s.awaitLog(t, "breaksOff")
		s.expectRecorded(t, 200)
		if n := strings.Count(s.log.String(), "midway"); n != 1 {
			t.Errorf("the panic was logged %d times", n)
		}
		s.expectBroken(t, "/abort", "/panic", "/identity", "/empty", "/unbegun")
		if strings.Contains(s.log.String(), http.ErrAbortHandler.Error()) {
			t.Error("an abort was logged")
		}
	})
	eachServer(t, zuul.App(nil), routeTo(launch(t, app)), func(t *testing.T, s site) { s.expectBroken(t, "/abort") })
}

// writeForever writes until that fails.
func writeForever(w http.ResponseWriter, _ *http.Request) {
	for block, left := make([]byte, 32<<10), 1<<15; left > 0; left-- {
		if _, err := w.Write(block); err != nil {
			return
		}
	}
}

// The client reads at twice the minimum rate, but in steps that are further apart
// than the timeout, which is how buffers make a steady reader look.
func TestAReaderAboveTheMinimumRateIsNotCutOff(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	const step, pause = 14 * timing.Piece, 7 * clientTimeout
	check := func(t *testing.T, s site) {
		body := s.get(t, "/").Body
		for i := range 3 {
			time.Sleep(time.Duration(min(i, 1)) * pause)
			if _, err := io.CopyN(io.Discard, body, step); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := io.CopyN(io.Discard, body, 48<<20); err != nil { // more than any buffer holds
			t.Error(err)
		}
		_ = body.Close()
	}
	app := ledger(http.HandlerFunc(writeForever))
	eachServer(t, app, []string{fmt.Sprint("--virga.server.client-timeout=", clientTimeout)}, check)
	eachServer(t, zuul.App(nil), append(routeTo(launch(t, app)), fmt.Sprint("--virga.gateway.client-timeout=", clientTimeout)), check)
}

func TestAClientThatStopsReadingItsConnectionIsCutOff(t *testing.T) {
	testkit.Slow(t, "waits for real timeouts")
	t.Parallel()
	var ended atomic.Int32
	s := site{instance: launch(t, ledger(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer ended.Add(1)
		writeForever(w, r)
	})), "--server.http2.enabled=true", "--virga.server.client-timeout=100ms")}

	old := s.dial(t)
	fmt.Fprint(old, "GET / HTTP/1.0\r\n\r\n")

	// Flow control never stops this stream, so the server blocks in the connection.
	conn := s.dial(t)
	fmt.Fprint(conn, http2.ClientPreface)
	var block strings.Builder
	encoder, framer := hpack.NewEncoder(&block), http2.NewFramer(conn, nil)
	for name, value := range map[string]string{":method": "GET", ":scheme": "http", ":authority": "localhost", ":path": "/"} {
		_ = encoder.WriteField(hpack.HeaderField{Name: name, Value: value})
	}
	_ = framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
	_ = framer.WriteWindowUpdate(0, 1<<30)
	_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte(block.String()), EndStream: true, EndHeaders: true})

	testkit.Eventually(t, "both handlers to end", func() bool { return ended.Load() == 2 })
	if readResponse(old) == nil {
		t.Error("the HTTP/1.0 client took a part for the whole")
	}
}

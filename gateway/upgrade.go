package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/internal/timing"
)

// requestedUpgrade returns the protocol that r may switch to, if any. Only
// WebSocket may: over h2c and similar protocols, a client could send the backend further
// requests that the gateway never sees.
func requestedUpgrade(r *http.Request) string {
	if r.Method == http.MethodGet && r.ContentLength == 0 && r.ProtoMajor == 1 &&
		httpguts.HeaderValuesContainsToken(r.Header["Upgrade"], "websocket") &&
		httpguts.HeaderValuesContainsToken(r.Header["Connection"], "upgrade") {
		return "websocket"
	}
	return ""
}

// checkUpgrade returns an error unless the backend has switched to the requested protocol.
func checkUpgrade(r *http.Request, resp *http.Response) error {
	if want := requestedUpgrade(r); want == "" || !strings.EqualFold(resp.Header.Get("Upgrade"), want) {
		return errors.New("the backend switched to a protocol that was not asked for")
	}
	return nil
}

// tunnel joins the client's connection to the backend's until either side is
// done or closing ends.
func (x *Exchange) tunnel(closing context.Context) error {
	backend, ok := x.Response.Body.(io.ReadWriteCloser)
	if !ok {
		return errors.New("the body of a 101 response is not writable")
	}
	h := x.w.Header().Clone()
	addHeaders(h, x.Response.Header)
	h.Set("Connection", "Upgrade")
	h.Set("Upgrade", requestedUpgrade(x.Request))
	conn, buffered, err := x.w.Hijack()
	if err != nil {
		return err
	}
	x.result.Status = http.StatusSwitchingProtocols
	closeBoth := func() {
		_ = conn.Close()
		_ = backend.Close()
	}
	defer closeBoth()
	defer context.AfterFunc(closing, closeBoth)()

	toClient := &timedWriter{conn: conn, download: timing.Transfer{Timeout: x.table.ClientTimeout}}
	var head strings.Builder
	head.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = h.Write(&head) // a Builder does not fail
	_, x.result.Err = io.WriteString(toClient, head.String()+"\r\n")
	if x.result.Err != nil {
		return nil
	}

	// WebSocket has a closing handshake of its own and no use for a half-closed
	// connection, so the end of either direction is the end of both.
	var wg sync.WaitGroup
	wg.Go(func() {
		defer closeBoth()
		relay(backend, buffered.Reader)
	})
	x.result.Bytes = relay(toClient, backend)
	closeBoth()
	wg.Wait()
	return nil
}

// relay copies until either side fails, which is how every tunnel ends.
func relay(dst io.Writer, src io.Reader) int64 {
	// Tunnels are many and mostly idle, so each has a small buffer. The wrappers
	// hide ReadFrom and WriteTo, which would bring larger ones.
	n, _ := io.CopyBuffer(struct{ io.Writer }{dst}, struct{ io.Reader }{src}, make([]byte, 8<<10))
	return n
}

// A timedWriter times out when a client has stopped reading.
type timedWriter struct {
	conn     net.Conn
	download timing.Transfer
	written  int64
}

func (w *timedWriter) Write(p []byte) (int, error) {
	w.written += int64(len(p))
	if err := w.conn.SetWriteDeadline(w.download.Deadline(w.written)); err != nil {
		return 0, err
	}
	return w.conn.Write(p)
}

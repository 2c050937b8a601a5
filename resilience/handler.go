package resilience

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/virga/virga/internal/transport/response"
)

// Handler runs next through c. The timeout lasts until the response starts, so
// nothing is buffered and streams and upgrades work. A 5xx status or a panic is
// a failure and a 4xx is a [BadRequest].
//
// fallback answers in place of a 5xx, a panic, a timeout or a refusal. If it is
// nil, a 5xx is sent as it is, and the others get 500, 504 and 503. A failure
// after the response has started aborts it. Once next has timed out, its writes
// return http.ErrHandlerTimeout. Informational responses are not sent.
func Handler(c *Circuit, next http.Handler, fallback func(w http.ResponseWriter, r *http.Request, cause error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g := &guardedWriter{w: w, header: w.Header().Clone(), replace5xx: fallback != nil && *c.plan.Load().FallbackEnabled}
		var rescue Fallback[struct{}]
		rescuing := false
		if fallback != nil {
			rescue = func(ctx context.Context, cause error) (none struct{}, _ error) {
				if g.close() || errors.Is(cause, http.ErrAbortHandler) {
					return none, http.ErrAbortHandler
				}
				rescuing = true
				fallback(w, r.WithContext(ctx), cause)
				return none, nil
			}
		}
		// A copy, because next may change it while the fallback reads r.
		request := r.Clone(r.Context())
		_, err := For[struct{}](c).Do(r.Context(), func(ctx context.Context) (struct{}, error) {
			g.ctx = ctx.(*workContext)
			next.ServeHTTP(response.Wrap(g, request), request.WithContext(ctx))
			return struct{}{}, g.finish()
		}, rescue)

		started := g.close()
		switch {
		case err == nil || g.complete:
		case started || rescuing || errors.Is(err, http.ErrAbortHandler):
			panic(http.ErrAbortHandler)
		default:
			status := statusOf(err)
			http.Error(w, http.StatusText(status), status)
		}
	})
}

func statusOf(err error) int {
	failed, ok := errors.AsType[*Error](err)
	switch {
	case ok && failed.Outcome == Failure:
		return http.StatusInternalServerError
	case ok && (failed.Outcome == Timeout || failed.Outcome == Expired):
		return http.StatusGatewayTimeout
	}
	return http.StatusServiceUnavailable
}

// guardedWriter lets a handler write only while its call lasts.
type guardedWriter struct {
	w          http.ResponseWriter
	header     http.Header
	replace5xx bool
	ctx        *workContext

	mu       sync.Mutex
	status   int
	started  bool // w has been used
	complete bool // and the handler has returned
	closed   bool
}

func (g *guardedWriter) Header() http.Header { return g.header }

// begin settles the status and reports whether w is the handler's to use.
func (g *guardedWriter) begin(status int) bool {
	if g.closed || g.status != 0 {
		return g.started && !g.closed
	}
	g.status = status
	if status >= 500 && g.replace5xx || g.ctx.Err() != nil || !g.ctx.pause() {
		return false
	}
	g.started = true
	clear(g.w.Header())
	maps.Copy(g.w.Header(), g.header.Clone())
	return true
}

func (g *guardedWriter) WriteHeader(status int) {
	if status < 200 && status != http.StatusSwitchingProtocols {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.status == 0 && g.begin(status) {
		g.w.WriteHeader(status)
	}
}

func (g *guardedWriter) use(f func() error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.begin(http.StatusOK) {
		return http.ErrHandlerTimeout
	}
	return f()
}

func (g *guardedWriter) Write(p []byte) (n int, err error) {
	err = g.use(func() (err error) {
		n, err = g.w.Write(p)
		return err
	})
	if err != nil && g.replaced() {
		return len(p), nil // a proxy would abort the response on an error
	}
	return n, err
}

func (g *guardedWriter) replaced() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.status >= 500 && g.replace5xx
}

func (g *guardedWriter) Flush() { _ = g.FlushError() }

func (g *guardedWriter) FlushError() error { return g.use(http.NewResponseController(g.w).Flush) }

func (g *guardedWriter) Hijack() (conn net.Conn, rw *bufio.ReadWriter, err error) {
	err = g.use(func() (err error) {
		conn, rw, err = http.NewResponseController(g.w).Hijack()
		return err
	})
	return conn, rw, err
}

func (g *guardedWriter) SetReadDeadline(t time.Time) error {
	return g.setDeadline(http.NewResponseController(g.w).SetReadDeadline, t)
}

func (g *guardedWriter) SetWriteDeadline(t time.Time) error {
	return g.setDeadline(http.NewResponseController(g.w).SetWriteDeadline, t)
}

func (g *guardedWriter) setDeadline(set func(time.Time) error, t time.Time) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return http.ErrHandlerTimeout
	}
	return set(t)
}

// finish turns the status of a handler that has returned into its work's error.
func (g *guardedWriter) finish() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.begin(http.StatusOK) {
		g.complete = true
		maps.Copy(g.w.Header(), g.header) // trailers
	}
	if g.status < 400 && g.complete {
		return nil
	}
	err := fmt.Errorf("handler answered %d", g.status)
	switch {
	case g.complete && g.status < 500:
		return BadRequest(err)
	case g.complete:
		return Tolerate(err)
	case g.status >= 500 && g.replace5xx:
		return err
	}
	return context.DeadlineExceeded
}

// close takes w away from the handler and reports whether it had been used.
func (g *guardedWriter) close() (started bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
	return g.started
}

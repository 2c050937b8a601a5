package outbound

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/internal/transport/http1"
	"github.com/virga/virga/internal/transport/tlsfiles"
)

// stdTransport is the transport on net/http.
type stdTransport struct {
	settings Settings
	http     tlsfiles.Transport

	// net/http pools connections by the URL's host, and verifies that host. So each
	// name that is verified at an [Exchange.Addr] needs a transport of its own. These are
	// the few names in a service's list of servers. gRPC has pools of its own too.
	mu     sync.Mutex
	others map[poolKey]tlsfiles.Transport
}

type poolKey struct {
	kind       poolKind
	serverName string
}

func newStdTransport(p Settings) Transport {
	return &stdTransport{settings: p, http: newHTTPTransport(p, httpPool), others: map[poolKey]tlsfiles.Transport{}}
}

func newHTTPTransport(p Settings, kind poolKind) tlsfiles.Transport {
	// net/http lets a dial outlive its request, so these need limits of their own.
	dialer := &net.Dialer{Timeout: p.ConnectTimeout}
	t := &http.Transport{
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, addr)
			if tcp, ok := conn.(*net.TCPConn); ok {
				return &countingConn{TCPConn: tcp}, nil
			}
			return conn, err
		},
		TLSHandshakeTimeout: p.ConnectTimeout,
		TLSClientConfig:     p.TLS.Clone(),
		ForceAttemptHTTP2:   true,
		// Without pings, every call on a dead HTTP/2 connection would time out.
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second},
		DisableCompression:     true,
		IdleConnTimeout:        p.IdleTimeout,
		MaxConnsPerHost:        p.MaxConnections,
		MaxIdleConnsPerHost:    maxIdlePerInstance,
		MaxResponseHeaderBytes: maxResponseHeaderBytes,
		ExpectContinueTimeout:  time.Second,
	}
	if kind != httpPool {
		adaptToGRPC(t, kind, p.ConnectTimeout)
	}
	return p.TLSFiles.Transport(t)
}

func (t *stdTransport) CloseIdle() {
	t.http.CloseIdleConnections()
	t.mu.Lock()
	others := slices.Collect(maps.Values(t.others))
	t.mu.Unlock()
	for _, transport := range others {
		transport.CloseIdleConnections()
	}
}

// direct points req at addr, and returns the name that TLS must still verify, if any.
func direct(req *http.Request, addr string) (serverName string) {
	u := *req.URL
	if u.Scheme == "https" {
		serverName = u.Hostname()
	}
	req.Host = cmp.Or(req.Host, u.Host)
	u.Host, req.URL = addr, &u
	return serverName
}

func (t *stdTransport) pool(key poolKey) tlsfiles.Transport {
	if key == (poolKey{}) {
		return t.http
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.others[key] == nil {
		p := t.settings
		p.TLS = cmp.Or(p.TLS.Clone(), &tls.Config{})
		p.TLS.ServerName = cmp.Or(p.TLS.ServerName, key.serverName)
		t.others[key] = newHTTPTransport(p, key.kind)
	}
	return t.others[key]
}

func (t *stdTransport) RoundTrip(ctx context.Context, x *Exchange) (*http.Response, bool, error) {
	if x.GRPC {
		return t.roundTripGRPC(ctx, x)
	}
	return t.roundTrip(ctx, x)
}

func (t *stdTransport) roundTrip(ctx context.Context, x *Exchange) (*http.Response, bool, error) {
	// net/http refuses this too, but only after it has taken a connection.
	if u := x.Request.URL; http1.HasControl(u.RawQuery) || http1.HasControl(u.Opaque) {
		CloseBody(x.Request)
		return nil, false, fmt.Errorf("%w: the URL holds a control character", ErrInvalidRequest)
	}
	w := &watch{Exchange: x}
	ctx, w.cancel = context.WithCancelCause(ctx)
	w.trace.GetConn, w.trace.GotConn = w.getConn, w.gotConn
	w.req = *x.Request.WithContext(httptrace.WithClientTrace(ctx, &w.trace))
	w.forbidReplay()
	key := poolKey{kind: poolFor(x)}
	if x.Addr != "" {
		key.serverName = direct(&w.req, x.Addr)
	}
	if x.Streamed {
		body := w.req.Body
		w.transfer = timing.Transfer{Timeout: min(x.ReadTimeout, maxPieceTime), Buffered: maxBuffered}
		w.req.Body, w.req.GetBody = watchedUpload{body, w}, w.refuseReplay
		context.AfterFunc(ctx, func() { _ = body.Close() })
	}
	w.mu.Lock()
	w.due = x.Start.Add(x.ConnectTimeout)
	w.timer = time.AfterFunc(time.Until(w.due), w.expire)
	w.mu.Unlock()

	resp, err := t.pool(key).RoundTrip(&w.req)
	sent, err := w.answered(err)
	switch {
	case err != nil:
		w.cancel(err)
		if resp != nil {
			_ = resp.Body.Close()
		}
		return nil, sent, err
	case resp.StatusCode == http.StatusSwitchingProtocols || resp.Body == http.NoBody && !x.Streamed:
		w.cancel(nil)
	default:
		w.perReadTimeout = x.timesReads(resp)
		w.body, resp.Body = resp.Body, w
	}
	return resp, true, nil
}

// forbidReplay keeps net/http from sending an unsafe request twice, which it
// does on its own if it finds one of two headers under its canonical name.
func (w *watch) forbidReplay() {
	req := &w.req
	for _, name := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		values, ok := req.Header[name]
		switch {
		case !ok:
		case HasBody(req):
			req.GetBody = w.refuseReplay
		default:
			req.Header = maps.Clone(req.Header)
			delete(req.Header, name)
			req.Header[strings.ToLower(name)] = values
		}
	}
}

var errConnectionEnded = errors.New("the instance ended the connection")

// refuseReplay is the GetBody of a request that net/http must not send again.
func (w *watch) refuseReplay() (io.ReadCloser, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noteRetry()
	return nil, errConnectionEnded
}

// A countingConn shows whether a failed request had begun to leave.
type countingConn struct {
	*net.TCPConn
	written atomic.Int64
}

func (c *countingConn) Write(p []byte) (int, error) {
	// Counted first, so that a write in progress is never missed.
	c.written.Add(int64(len(p)))
	n, err := c.TCPConn.Write(p)
	if n < len(p) {
		c.written.Add(int64(n - len(p)))
	}
	return n, err
}

// A watch enforces the timeouts of one exchange with a single timer. It is also the
// body of the response.
type watch struct {
	*Exchange
	req            http.Request
	trace          httptrace.ClientTrace
	cancel         context.CancelCauseFunc
	body           io.ReadCloser
	perReadTimeout bool // the read timeout applies to each Read of body

	mu      sync.Mutex
	timer   *time.Timer
	due     time.Time // zero while the timer is stopped
	stage   stage
	expired error
	conn    *countingConn
	before  int64 // what conn had written when it was taken
	sent    bool  // on an earlier connection
	stream  bool  // an HTTP/2 stream has the request

	// Of a streamed body:
	uploaded int64
	transfer timing.Transfer
}

type stage uint8

const (
	checking stage = iota
	connecting
	waiting
	reading
)

func (w *watch) getConn(string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stage = max(w.stage, connecting)
	w.noteRetry()
}

// noteRetry notes that net/http is about to try the request again, if it has tried
// before. In HTTP/2 it does so only for a stream that the server did not accept,
// as after GOAWAY. w.mu is held.
func (w *watch) noteRetry() { w.stream = false }

// gotConn is called again if net/http replaces a stale connection.
func (w *watch) gotConn(info httptrace.GotConnInfo) {
	conn, multiplexed := info.Conn, false
	if secure, ok := conn.(*tls.Conn); ok {
		conn, multiplexed = secure.NetConn(), secure.ConnectionState().NegotiatedProtocol == "h2"
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sent = w.maybeSent()
	if counted, ok := conn.(*countingConn); ok && !multiplexed { // an h2cConn is not one
		w.conn, w.before = counted, counted.written.Load()
	} else {
		w.stream = true
	}
	if w.stage < waiting {
		w.stage = waiting
		w.setDue(time.Now().Add(w.ReadTimeout))
	}
}

func (w *watch) maybeSent() bool {
	return w.sent || w.stream || w.conn != nil && w.conn.written.Load() != w.before
}

// setDue sets the timer, or stops it if due is zero. w.mu is held.
func (w *watch) setDue(due time.Time) {
	w.due = due
	if due.IsZero() {
		w.timer.Stop()
	} else {
		w.timer.Reset(min(time.Until(due), w.ReadTimeout))
	}
}

// check returns the timeout that has passed, if any. w.mu is held.
func (w *watch) check() error {
	if w.expired == nil && !w.due.IsZero() && time.Until(w.due) <= 0 {
		w.expired = ErrReadTimeout
		if w.stage < waiting {
			w.expired = ErrConnectTimeout
		}
	}
	return w.expired
}

// expire runs when the timeout has passed, or earlier when the instance has kept
// silent for the read timeout but still has time to read an upload.
func (w *watch) expire() {
	w.mu.Lock()
	due, err := w.due, w.check()
	w.mu.Unlock()
	if err == nil && !due.IsZero() {
		stopped := w.Stopped != nil && w.Stopped(w.req.Context())
		w.mu.Lock()
		if w.due.Equal(due) {
			if stopped {
				due = time.Now()
			}
			w.setDue(due)
		}
		w.mu.Unlock()
	}
	if err != nil {
		w.cancel(err)
	}
}

// answered stops the timer, and classifies net/http's result.
func (w *watch) answered(err error) (sent bool, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.check() != nil:
		err = w.expired
	case err != nil && w.stage == checking && w.req.Context().Err() == nil:
		err = fmt.Errorf("%w: %w", ErrInvalidRequest, err)
	case err != nil && w.stage < waiting:
		if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
			err = ErrConnectTimeout
		}
	}
	w.stage = reading
	w.setDue(time.Time{})
	return w.maybeSent(), err
}

// clock starts the read timeout again or stops it, if the exchange is still at
// the given stage. It returns the timeout that has passed, if any.
func (w *watch) clock(at stage, running bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stage == at {
		var due time.Time
		if running {
			due = time.Now().Add(w.ReadTimeout)
		}
		w.setDue(due)
	}
	return w.expired
}

func (w *watch) Read(p []byte) (int, error) {
	if w.perReadTimeout {
		_ = w.clock(reading, true)
	}
	n, err := w.body.Read(p)
	if w.perReadTimeout {
		if expired := w.clock(reading, false); expired != nil && err != nil && !errors.Is(err, io.EOF) {
			err = expired
		}
	}
	// A streamed request may still be on its way when its response has ended.
	if err != nil && !w.Streamed {
		w.cancel(nil)
	}
	return n, err
}

func (w *watch) Close() error {
	err := w.body.Close()
	w.cancel(nil)
	return err
}

// A watchedUpload keeps the time that a request's body takes to produce from
// counting against the instance.
type watchedUpload struct {
	io.ReadCloser
	watch *watch
}

// The read timeout starts when an instance that reads at the slowest rate allowed
// would have read the upload. That rate is one [timing.Piece] in each read timeout,
// or in each maxPieceTime.
const (
	maxPieceTime = 5 * time.Second
	maxBuffered  = 10 << 20 // Linux's largest send and receive buffers together
)

func (u watchedUpload) Read(p []byte) (int, error) {
	w := u.watch
	_ = w.clock(waiting, false)
	n, err := u.ReadCloser.Read(p)

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stage == waiting {
		w.uploaded += int64(n)
		w.setDue(w.transfer.Deadline(w.uploaded).Add(w.ReadTimeout - w.transfer.Timeout))
	}
	return n, err
}

package rpc

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/call/remote"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/transport/grpcwire"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/internal/transport/socket"
	"github.com/virga/virga/internal/transport/tlsfiles"
)

// dialFailed marks the errors of dial, of which grpc-go keeps only the text. It is removed
// before anyone else sees that, so an instance cannot pass it on as its own answer.
var dialFailed = "[" + rand.Text() + "]"

// A pool holds a connection to each instance that has been called lately. grpc-go does no
// resolving, balancing or retrying on them.
type pool struct {
	channel    springkeys.GRPCChannel
	files      *tlsfiles.Files // of channel.TLS
	opts       []grpc.DialOption
	hasOptions bool // the user gave some

	mu      sync.Mutex
	current map[endpoint]*link
	open    map[*link]bool // also those that are retired and still in use; nil once closed
}

// An endpoint is all that a connection depends on.
type endpoint struct {
	host, serverName string
	port             int
	tls              *tls.Config // nil for none
	material         *tlsfiles.Material
	connectTimeout   time.Duration
}

// A link is a connection to one instance.
type link struct {
	*grpc.ClientConn
	pool     *pool
	endpoint endpoint
	answers  atomic.Uint64

	// These are guarded by pool.mu.
	users int
	used  bool // since idle was last set
	idle  *time.Timer
}

func newPool(channel springkeys.GRPCChannel, files *tlsfiles.Files, own []grpc.DialOption) *pool {
	opts := []grpc.DialOption{
		grpc.WithUserAgent(userAgent), grpc.WithContextDialer(dial),
		grpc.WithDisableRetry(), grpc.WithDisableServiceConfig(), grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(connWindow),
	}
	if channel.MaxMessageBytes > 0 {
		opts = append(opts, grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(channel.MaxMessageBytes)))
	}
	return &pool{
		channel: channel, files: files, opts: append(opts, own...), hasOptions: len(own) > 0,
		current: map[endpoint]*link{}, open: map[*link]bool{},
	}
}

func dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%s%w", dialFailed, outbound.RootCause(err))
	}
	if tcp, ok := conn.(*net.TCPConn); ok && socket.Supported {
		return socket.Wrap(tcp), nil
	}
	return conn, nil
}

func (p *pool) endpointOf(to remote.Destination) endpoint {
	port, secure := grpcwire.Endpoint(to.Instance)
	e := endpoint{host: to.Instance.Host, serverName: to.Instance.ServerName, port: port, connectTimeout: to.ConnectTimeout}
	if !secure && !to.Secure && !p.channel.Secure {
		return e
	}
	files := to.TLSFiles
	e.tls = to.TLS
	if p.channel.TLS != nil {
		e.tls, files = p.channel.TLS, p.files
	}
	if files != nil {
		e.material = files.Current()
	}
	return e
}

// connect returns a connection that is made when it is first used.
func (p *pool) connect(e endpoint) (*grpc.ClientConn, error) {
	port := strconv.Itoa(e.port)
	name, creds := cmp.Or(e.serverName, e.host), insecure.NewCredentials()
	if e.tls != nil {
		config := e.tls.Clone()
		if e.material != nil {
			config = e.material.Client(config)
		}
		// grpc-go verifies the certificate against the authority.
		name, config.ServerName = cmp.Or(config.ServerName, name), ""
		creds = credentials.NewTLS(config)
	}
	// A connection that fails is replaced, not tried again, so the backoff only sets a floor
	// for the timeout.
	params := grpc.ConnectParams{MinConnectTimeout: e.connectTimeout, Backoff: backoff.DefaultConfig}
	params.Backoff.BaseDelay = min(params.Backoff.BaseDelay, e.connectTimeout)
	opts := append(slices.Clip(p.opts),
		grpc.WithTransportCredentials(creds), grpc.WithAuthority(net.JoinHostPort(name, port)), grpc.WithConnectParams(params))
	target := url.URL{Scheme: "passthrough", Path: "/" + net.JoinHostPort(e.host, port)}
	return grpc.NewClient(target.String(), opts...)
}

// acquire returns the link to an instance, which the caller must release.
func (p *pool) acquire(to remote.Destination) (*link, error) {
	e := p.endpointOf(to)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open == nil {
		return nil, client.ErrClosed
	}
	l := p.current[e]
	if l == nil {
		conn, err := p.connect(e)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", outbound.ErrInvalidRequest, err)
		}
		l = &link{ClientConn: conn, pool: p, endpoint: e}
		timeout := to.IdleTimeout
		l.idle = time.AfterFunc(timeout, func() { l.retireIfIdle(timeout) })
		p.current[e], p.open[l] = l, true
	}
	l.users++
	l.used = true
	return l, nil
}

func (l *link) release() { l.change(func() { l.users-- }) }

// retire has later calls make a new connection, and closes this one when its calls have
// ended. Left to itself, grpc-go would refuse calls for up to two minutes after an
// instance has come back, and would go on using a connection whose peer has vanished.
func (l *link) retire() { l.change(l.remove) }

func (l *link) retireIfIdle(timeout time.Duration) {
	l.change(func() {
		if !l.used && l.users == 0 {
			l.remove()
		} else if l.pool.open[l] {
			l.used = false
			l.idle.Reset(timeout)
		}
	})
}

func (l *link) remove() {
	if l.pool.current[l.endpoint] == l {
		delete(l.pool.current, l.endpoint)
	}
}

// change calls fn under the pool's lock, and then closes l if it is retired and unused.
func (l *link) change(fn func()) {
	p := l.pool
	p.mu.Lock()
	fn()
	finished := l.users == 0 && p.current[l.endpoint] != l && p.open[l]
	if finished {
		delete(p.open, l)
	}
	p.mu.Unlock()
	if finished {
		l.close()
	}
}

func (l *link) close() {
	l.idle.Stop()
	_ = l.Close() // it fails only if it is closed already
}

func (p *pool) close() {
	p.mu.Lock()
	links := slices.Collect(maps.Keys(p.open))
	p.open, p.current = nil, nil
	p.mu.Unlock()
	for _, l := range links {
		l.close()
	}
}

// Probe implements [remote.Protocol]. It makes a new connection, on which a server sends
// its settings without running a handler. A refusal counts as a response: an instance
// that is shutting down refuses connections while it finishes its calls.
func (p *pool) Probe(ctx context.Context, to remote.Destination) bool {
	conn, err := p.connect(p.endpointOf(to))
	if err != nil {
		return true
	}
	defer conn.Close()
	conn.Connect()
	return conn.WaitForStateChange(ctx, connectivity.Idle) && conn.WaitForStateChange(ctx, connectivity.Connecting)
}

package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/lb"
)

// probeTime is how long an instance has to answer a probe, and the least time
// between two probes of it.
const probeTime = 500 * time.Millisecond

// A prober tells an instance that has stopped from one that is slow over a call.
// It sends "OPTIONS *", which net/http and Tomcat answer without running a handler.
// Any answer will do.
type prober struct {
	// transport is not that of the calls, whose connections may all be in use.
	transport outbound.Transport
	flights   singleflight.Group
}

func newProber(p outbound.Settings) *prober {
	p.MaxConnections = 0
	return &prober{transport: outbound.NewStandard(p)}
}

// stopped watches the instance of pick for up to probeTime, and reports whether
// it answered neither a probe nor any call. It returns false if ctx ends first.
// Concurrent callers share one probe.
func (p *prober) stopped(ctx context.Context, pick lb.Pick, secure bool) bool {
	verdict := p.flights.DoChan(pick.Addr(), func() (any, error) {
		start := time.Now()
		if pick.Silence() >= probeTime && !p.answers(pick.Addr(), secure) {
			return pick.Silence() >= time.Since(start), nil
		}
		timing.Sleep(ctx, probeTime-time.Since(start))
		return false, nil
	})
	select {
	case v := <-verdict:
		return v.Val.(bool)
	case <-ctx.Done():
		return false
	}
}

// answers sends one probe. A refused connection is a sign of life too: an
// instance that is shutting down refuses them while it finishes its calls.
func (p *prober) answers(addr string, secure bool) bool {
	ctx, cancel := context.WithTimeout(context.Background(), probeTime)
	defer cancel()
	req := &http.Request{
		Method: http.MethodOptions, URL: &url.URL{Scheme: scheme(secure), Host: addr, Opaque: "*"}, Header: http.Header{},
	}
	x := &outbound.Exchange{Request: req, Start: time.Now(), ConnectTimeout: probeTime, ReadTimeout: probeTime}
	resp, _, err := p.transport.RoundTrip(ctx, x)
	if err == nil {
		_ = resp.Body.Close()
	}
	return !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, syscall.EHOSTUNREACH)
}

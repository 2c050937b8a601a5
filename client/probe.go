package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"syscall"
	"time"

	core "github.com/virga/virga/internal/call"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/lb"
)

// Probe implements [core.Protocol]. It sends "OPTIONS *", which net/http and Tomcat
// answer without running a handler. Any answer counts, and so does a refused
// connection: an instance that is shutting down refuses them while it finishes
// its calls.
func (r *run) Probe(pick lb.Pick) bool {
	ctx, cancel := context.WithTimeout(context.Background(), core.ProbeTimeout)
	defer cancel()
	host, addr := destination(pick.Instance(), pick.Addr())
	req := &http.Request{
		Method: http.MethodOptions, URL: &url.URL{Scheme: scheme(r.secure(pick)), Host: host, Opaque: "*"}, Header: http.Header{},
	}
	x := &outbound.Exchange{Request: req, Addr: addr, Start: time.Now(), ConnectTimeout: core.ProbeTimeout, ReadTimeout: core.ProbeTimeout}
	resp, _, err := r.config.probes.RoundTrip(ctx, x)
	if err == nil {
		_ = resp.Body.Close()
	}
	return !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, syscall.EHOSTUNREACH)
}

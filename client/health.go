package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/registry"
)

// A HealthCheck polls each instance of a service with a GET, under the service's
// connect and read timeouts. An instance gets calls only while its latest answer
// is 200. A call waits for the first results, if there are none yet.
type HealthCheck struct {
	// Path starts with a slash, and may have a query. Empty means no checks.
	Path string
	// Port, if set, is used in place of the instance's.
	Port int
	// Interval is the time from the end of one check to the next. Zero means 25 s.
	Interval time.Duration
}

func (h *HealthCheck) interval() time.Duration { return cmp.Or(h.Interval, 25*time.Second) }

func (h *HealthCheck) check() error {
	if _, err := url.ParseRequestURI(h.Path); h.Path != "" && (err != nil || !strings.HasPrefix(h.Path, "/")) {
		return errors.New("the health check's path must have the form /path[?query]")
	}
	if h.Port < 0 || h.Port > 65535 {
		return fmt.Errorf("health check port %d is not between 0 and 65535", h.Port)
	}
	return checkDuration("health check interval", h.Interval)
}

// checkHealth checks one instance once.
func (c *config) checkHealth(ctx context.Context, h HealthCheck, inst registry.Instance) error {
	ctx, cancel := context.WithTimeout(ctx, c.ConnectTimeout+c.ReadTimeout)
	defer cancel()
	inst.Port = cmp.Or(h.Port, inst.Port)
	u, err := url.ParseRequestURI(h.Path)
	if err != nil {
		return err
	}
	host, addr := destination(inst, inst.Addr())
	u.Scheme, u.Host = scheme(inst.Secure), host
	resp, _, err := c.probes.RoundTrip(ctx, &outbound.Exchange{
		Request: &http.Request{Method: http.MethodGet, URL: u, Header: http.Header{}},
		Addr:    addr, Start: time.Now(), ConnectTimeout: c.ConnectTimeout, ReadTimeout: c.ReadTimeout,
	})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 64<<10) // so that the connection can be used again
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d", resp.StatusCode)
	}
	return nil
}

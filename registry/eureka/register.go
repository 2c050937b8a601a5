package eureka

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka/internal/restart"
	"github.com/virga/virga/registry/eureka/internal/wire"
)

// Register implements [registry.Registrar].
func (c *Client) Register(ctx context.Context, inst registry.Instance) error {
	in := c.settings.Instance.describe(inst)
	if _, err := in.Validate(); err != nil {
		return fmt.Errorf("eureka: register %.80q: %w", in.ID, err)
	}
	// Servers keep the registration with the latest stamp, so it must grow even
	// within a millisecond.
	c.mu.Lock()
	c.lastDirty = max(c.lastDirty+1, wire.Stamp(time.Now().UnixMilli()))
	in.Dirty, in.Updated, c.dirty[in.Key()] = c.lastDirty, c.lastDirty, c.lastDirty
	c.mu.Unlock()

	var body bytes.Buffer
	wire.JSON.WriteInstance(&body, wire.JSON.Encode(in))
	req := wire.Request{Method: http.MethodPost, Path: "apps/" + url.PathEscape(in.App), Body: body.Bytes()}
	if _, err := c.write(ctx, req, http.StatusNoContent); err != nil {
		return fmt.Errorf("eureka: register %s: %w", in.ID, err)
	}
	return nil
}

// Renew implements [registry.Registrar].
func (c *Client) Renew(ctx context.Context, inst registry.Instance) error {
	in := c.settings.Instance.describe(inst)
	req := wire.Request{Method: http.MethodPut, Path: c.target(in)}
	status, err := c.write(ctx, req, http.StatusOK, http.StatusNotFound)
	if status == http.StatusNotFound {
		err = registry.ErrNotRegistered
	}
	if err != nil {
		return fmt.Errorf("eureka: renew %s: %w", in.ID, err)
	}
	return nil
}

// Deregister implements [registry.Registrar].
func (c *Client) Deregister(ctx context.Context, inst registry.Instance) error {
	in := c.settings.Instance.describe(inst)
	req := wire.Request{Method: http.MethodDelete, Path: c.target(in)}
	if _, err := c.write(ctx, req, http.StatusOK, http.StatusNoContent, http.StatusNotFound); err != nil {
		return fmt.Errorf("eureka: deregister %s: %w", in.ID, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.dirty, in.Key())
	return nil
}

// target returns an instance's path, with which of its registrations is meant.
func (c *Client) target(in *wire.Instance) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	path := in.Key().Path() + "?status=" + in.Status
	if dirty, ok := c.dirty[in.Key()]; ok {
		return fmt.Sprintf("%s&lastDirtyTimestamp=%d", path, dirty)
	}
	return path
}

// write sends req to the first server that answers with an expected status.
func (c *Client) write(ctx context.Context, req wire.Request, expected ...int) (status int, err error) {
	if epoch := c.written.Load().epoch; epoch != "" {
		req.Header = http.Header{restart.EpochHeader: {epoch}}
	}
	err = c.failover(ctx, func(server int, timeout time.Duration) error {
		req.ReadTimeout = timeout
		answer, err := c.endpoints[server].Call(ctx, c.transport, req)
		if err != nil {
			return err
		}
		if !slices.Contains(expected, answer.Status) {
			return answer.Err()
		}
		status = answer.Status
		c.callers.Store(new(answer.Header.Get(wire.CallersHeader)))
		c.noteWrite(server, answer)
		return nil
	})
	return status, err
}

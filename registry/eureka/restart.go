package eureka

import (
	"context"
	"net/http"
	"time"

	"github.com/virga/virga/registry/eureka/internal/restart"
	"github.com/virga/virga/registry/eureka/internal/wire"
)

// restartWait is the length of the long poll that detects a restart. It is under
// the minute after which most proxies give up.
const restartWait = 50 * time.Second

// A serverRun is one run of one server. A stock Eureka's has no epoch.
type serverRun struct {
	server int
	epoch  string

	superseded chan struct{} // closed by the next successful write
}

// noteWrite records which server has taken a write.
func (c *Client) noteWrite(server int, answer wire.Answer) {
	run := &serverRun{server, answer.Header.Get(restart.EpochHeader), make(chan struct{})}
	close(c.written.Swap(run).superseded)
}

// AwaitRestart implements [registry.RestartWatcher]. It holds a long poll that
// follows no service, on the server that took the last write, and returns when
// that poll fails or another run of the server answers it. It sends nothing to a
// stock Eureka.
func (c *Client) AwaitRestart(ctx context.Context) error {
	var cursor wire.Cursor
	for ctx.Err() == nil {
		run := c.written.Load()
		if run.epoch == "" {
			select {
			case <-run.superseded:
			case <-ctx.Done():
			}
			continue
		}
		if cursor.Epoch != run.epoch {
			cursor = wire.Cursor{Epoch: run.epoch}
		}
		watch := wire.Watch{Since: cursor, Wait: restartWait}
		asked := time.Now()
		answer, err := c.endpoints[run.server].Call(ctx, c.transport, wire.Request{
			Method: http.MethodGet, Path: "apps/", ReadTimeout: restartWait + c.settings.ReadTimeout,
			Header: http.Header{wire.WatchHeader: {watch.Encode()}},
		})
		news, _ := wire.ParseNews(answer.Header)
		if err != nil || news.Cursor.Epoch != run.epoch {
			break
		}
		cursor = news.Cursor
		pause(ctx, time.Second-time.Since(asked), nil) // in case the server does not wait
	}
	return ctx.Err()
}

// Refilling implements [registry.Refiller], based on the last fetch. A stock
// Eureka never reports it.
func (c *Client) Refilling() bool {
	end := c.refillEnd.Load()
	return end != nil && time.Now().Before(*end)
}

package demo

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/virga/virga/bus"
)

const couponsOld = "old"

// couponValues holds the value that each position of the switch writes.
// shop-business rejects the last one and keeps its previous configuration.
var couponValues = map[string]string{couponsOld: "false", "new": "true", "broken": "ture"}

// A couponSwitch changes shop-business's feature switch as an operator would:
// it edits a file of the config server's, and announces that on the bus.
type couponSwitch struct {
	folder string
	bus    *bus.Bus

	mu       sync.Mutex
	position string
	refusal  string // why shop-business did not take it
}

func (c *couponSwitch) get() (position, refusal string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.position, c.refusal
}

func (c *couponSwitch) write(position string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	draft, text := filepath.Join(c.folder, ".draft"), "shop.coupons.new-recommender: "+couponValues[position]+"\n"
	if err := os.WriteFile(draft, []byte(text), 0o600); err != nil {
		return err
	}
	if err := os.Rename(draft, filepath.Join(c.folder, Caller+".yml")); err != nil {
		return err
	}
	c.position, c.refusal = position, ""
	return nil
}

func (c *couponSwitch) set(ctx context.Context, position string) error {
	if err := c.write(position); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	report, err := c.bus.Collect(ctx, Caller, bus.Expect{Instances: 1, Quiet: time.Millisecond})
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(report.Acks) > 0 && c.position == position {
		c.refusal = report.Acks[0].Error
	}
	return err
}

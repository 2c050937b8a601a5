package service

import (
	"slices"
	"sync"
)

// cleanups are functions to be run once, the last added first.
type cleanups struct {
	mu    sync.Mutex
	funcs []func()
}

func (c *cleanups) add(fn func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.funcs = append(c.funcs, fn)
}

func (c *cleanups) run() {
	c.mu.Lock()
	funcs := c.funcs
	c.funcs = nil
	c.mu.Unlock()
	for _, fn := range slices.Backward(funcs) {
		fn()
	}
}

package consul

import "time"

// UseUpWatches sends every later Watch through the shared one.
func (c *Client) UseUpWatches() {
	for range cap(c.watches) {
		c.watches <- struct{}{}
	}
}

// Age makes what is remembered of a service's instances older by d.
func (c *Client) Age(service string, d time.Duration) {
	last := c.lastUp.get(service)
	last.until = last.until.Add(-d)
	c.lastUp.set(service, last)
}

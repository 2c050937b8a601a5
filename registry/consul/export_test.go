package consul

// UseUpWatches sends every later Watch through the shared one.
func (c *Client) UseUpWatches() {
	for range cap(c.watches) {
		c.watches <- struct{}{}
	}
}

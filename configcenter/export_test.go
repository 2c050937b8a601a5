package configcenter

// ServerSource returns the client of the config server that opts name.
func ServerSource(opts Options) (Source, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	return c.source(c.plan, 0), nil
}

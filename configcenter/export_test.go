package configcenter

// ServerSource returns the client of the config server that opts name.
func ServerSource(opts Options) (Source, error) {
	c, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	return c.source(c.plan, query{slot: slot{server: true}, settings: c.plan.servers[0]}), nil
}

package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rs/cors"

	"github.com/virga/virga/internal/spring/ant"
	"github.com/virga/virga/internal/spring/names"
)

// A config is Settings, validated and compiled. It is immutable.
type config struct {
	Settings // with defaults applied

	prefixSegments   int
	declared         []*route
	catchAll         *route // the one whose path is /**
	ignored, exposed *index
	// commonHeaders apply to every route; headers add the default sensitive ones.
	commonHeaders, headers headerRules
	maxConcurrent          map[string]int
	fallbacks              map[string]*Reply
	auth                   *authenticator // nil when off
	cors                   *cors.Cors     // nil when off
}

func settingError(field string, err error) error {
	return &SettingError{Field: field, Err: err}
}

func compile(s Settings) (*config, error) {
	c := &config{Settings: s}
	for _, step := range []func() error{
		c.compileLimits, c.compilePaths, c.compileAuth, c.compileHeaders,
		c.compileRoutes, c.compileFallbacks, c.compileCORS,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *config) compileLimits() error {
	negative := errors.New("must not be negative")
	switch {
	case c.ClientTimeout < 0:
		return settingError("ClientTimeout", negative)
	case c.ConnectTimeout < 0:
		return settingError("ConnectTimeout", negative)
	case c.ReadTimeout < 0:
		return settingError("ReadTimeout", negative)
	}
	if err := c.RateLimit.validate(); err != nil {
		return settingError("RateLimit", err)
	}
	c.maxConcurrent = make(map[string]int, len(c.MaxConcurrent))
	for service, limit := range c.MaxConcurrent {
		if limit < 0 {
			return settingError("MaxConcurrent["+service+"]", negative)
		}
		c.maxConcurrent[names.Fold(service)] = limit
	}
	c.ClientTimeout = cmp.Or(c.ClientTimeout, defaultClientTimeout)
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, DefaultConnectTimeout)
	c.ReadTimeout = cmp.Or(c.ReadTimeout, DefaultReadTimeout)
	c.MaxBodyBytes = cmp.Or(c.MaxBodyBytes, defaultMaxBodyBytes)
	return nil
}

func (c *config) compilePaths() (err error) {
	if trimmed := strings.Trim(c.Prefix, "/"); trimmed == "" {
		c.Prefix = ""
	} else {
		c.Prefix = "/" + trimmed
		p, err := compilePattern(c.Prefix)
		if err != nil {
			return settingError("Prefix", err)
		}
		if strings.ContainsAny(c.Prefix, "*?{") {
			return settingError("Prefix", fmt.Errorf("%q must have no wildcard", c.Prefix))
		}
		c.prefixSegments = len(p.Segments())
	}
	c.ignored, err = newIndex(c.IgnoredPatterns)
	if err != nil {
		return settingError("IgnoredPatterns", err)
	}
	c.exposed, err = newIndex(c.ExposedPaths)
	if err != nil {
		return settingError("ExposedPaths", err)
	}
	c.IgnoredServices = slices.Clone(c.IgnoredServices)
	return nil
}

func (c *config) compileRoutes() error {
	ids := make(map[string]bool, len(c.Routes))
	positions := make(map[string]int, len(c.Routes))
	for i, r := range c.Routes {
		if r.ID == "" {
			return settingError(fmt.Sprintf("Routes[%d]", i), errors.New("a route needs an ID"))
		}
		if ids[r.ID] {
			return &SettingError{Route: r.ID, Field: "ID", Err: errors.New("another route has the same ID")}
		}
		ids[r.ID] = true
		rt, err := c.compileRoute(r)
		if err != nil {
			return err
		}
		if position, taken := positions[rt.FullPath]; taken {
			c.declared[position] = rt
		} else if rt.FullPath == c.Prefix+"/**" {
			c.catchAll = rt
		} else {
			positions[rt.FullPath] = len(c.declared)
			c.declared = append(c.declared, rt)
		}
	}
	return nil
}

// A table is a config combined with the services that are currently discovered. It is immutable.
type table struct {
	*config
	routes []*route
	paths  map[string]bool // of routes
	index  index
	// replaced is closed when the gateway has a newer table.
	replaced chan struct{}
}

func newTable(c *config, services []string) *table {
	t := &table{config: c, routes: slices.Clone(c.declared), paths: make(map[string]bool, len(c.declared)+len(services)), replaced: make(chan struct{})}
	for _, rt := range c.declared {
		t.paths[rt.FullPath] = true
	}
	for _, service := range services {
		if c.ignoresService(service) {
			continue
		}
		// A name that cannot be a route is not the operator's error.
		if rt, err := c.compileRoute(Route{ID: service}); err == nil && !t.paths[rt.FullPath] {
			rt.Automatic = true
			t.routes = append(t.routes, rt)
		}
	}
	if c.catchAll != nil {
		t.routes = append(t.routes, c.catchAll)
	}
	declared := map[string][]int{}
	for i, rt := range t.routes {
		t.paths[rt.FullPath] = true
		t.index.add(rt.pattern)
		if !rt.Automatic && rt.service != "" {
			declared[rt.key] = append(declared[rt.key], i)
		}
	}
	for _, rt := range t.routes {
		if rt.Automatic {
			rt.declared = declared[rt.key]
		}
	}
	return t
}

func (c *config) ignoresService(service string) bool {
	return slices.ContainsFunc(c.IgnoredServices, func(glob string) bool {
		return ant.Glob(strings.ToLower(glob), service)
	})
}

// inherit keeps the issuer's keys over a change of settings. Otherwise a change
// made while the issuer is down would lock every client out.
func (c *config) inherit(old *config) (err error) {
	if c.auth != nil && old.auth != nil {
		c.auth.verifier, err = old.auth.verifier.WithSettings(c.Auth.credentials())
	}
	return err
}

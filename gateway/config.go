package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rs/cors"

	"github.com/virga/virga/internal/spring/ant"
	"github.com/virga/virga/internal/spring/names"
)

// A config is Settings, validated and compiled. It is immutable.
type config struct {
	Settings // with defaults applied

	// gateway is the one that will use the config, or nil if that is not known.
	gateway *Gateway

	prefixSegments int
	// The automatic routes come between declared and late.
	declared, late   []*route
	trustedPattern   *regexp.Regexp
	corsRules        []corsRule
	cache            atomic.Pointer[responseCache] // see sharedCache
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

func compile(s Settings, g *Gateway) (*config, error) {
	c := &config{Settings: s, gateway: g}
	for _, step := range []func() error{
		c.compileLimits, c.compilePaths, c.compileAuth, c.compileHeaders,
		c.compileRoutes, c.compileFallbacks, c.compileCORS, c.compileCORSRules, c.compileAutomatic,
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
	c.Services, c.IgnoredServices = slices.Clone(c.Services), slices.Clone(c.IgnoredServices)
	return nil
}

func (c *config) compileRoutes() error {
	if i := slices.IndexFunc(c.Routes, func(r Route) bool { return r.ID == "" }); i >= 0 {
		return settingError(fmt.Sprintf("Routes[%d]", i), errors.New("a route needs an ID"))
	}
	ids := make(map[string]bool, len(c.Routes))
	positions := make(map[string]int, len(c.Routes))
	weights := map[string]*int{}
	var catchAll *route
	for _, r := range slices.SortedStableFunc(slices.Values(c.Routes), func(a, b Route) int { return cmp.Compare(a.Order, b.Order) }) {
		if ids[r.ID] {
			return &SettingError{Route: r.ID, Field: "ID", Err: errors.New("another route has the same ID")}
		}
		ids[r.ID] = true
		rt, err := c.compileRoute(r, weights)
		if err != nil {
			return err
		}
		switch position, taken := positions[rt.FullPath]; {
		case r.Predicates != nil:
			c.declared = append(c.declared, rt)
		case taken:
			c.declared[position] = rt
		case rt.FullPath == c.Prefix+"/**":
			catchAll = rt
		default:
			positions[rt.FullPath] = len(c.declared)
			c.declared = append(c.declared, rt)
		}
	}
	i := slices.IndexFunc(c.declared, func(rt *route) bool {
		return rt.Order > 0 || rt.Order == 0 && rt.FullPath == "/**" && len(rt.predicates) <= rt.pathPredicates
	})
	if i >= 0 && c.Automatic != nil {
		c.declared, c.late = c.declared[:i], c.declared[i:]
	}
	if catchAll != nil {
		c.late = append(c.late, catchAll)
	}
	return nil
}

// compileAutomatic finds now the errors that every automatic route would have.
func (c *config) compileAutomatic() error {
	_, err := c.automaticRoute("service")
	if e, ok := errors.AsType[*SettingError](err); ok {
		if strings.HasPrefix(e.Field, "DefaultFilters") {
			return e
		}
		return settingError("Automatic", e.Err)
	}
	return err
}

func (c *config) automaticRoute(service string) (*route, error) {
	r := Route{ID: service}
	if c.Automatic != nil && isServiceName(service) {
		r = c.Automatic(service)
	}
	return c.compileRoute(r, nil)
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

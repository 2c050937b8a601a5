package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/resilience"
)

// A method is a named command on a service.
type method struct {
	service     *service
	name, group string
	forwards    bool        // it serves Forward
	untimed     atomic.Bool // a Policy uses it, so the service's timeouts do not bound it
	binding     atomic.Pointer[binding]
}

// A binding is a method's circuit, as defined for one config.
type binding struct {
	config  *config
	limit   int
	untimed bool
	circuit *resilience.Circuit
}

// method returns the command of a typed client's method. Its service is kept
// for as long as the Client.
func (c *Client) method(t target, name string) (*method, error) {
	key := serviceKey{name: strings.ToLower(t.service), url: t.url, servers: t.servers}
	if t.url != "" && key.name == "" {
		base, _, err := parseBase(t.url)
		if err != nil {
			return nil, fmt.Errorf("client: %s: %w", name, err)
		}
		key.name = strings.ToLower(base.Host)
	}
	if key.name == "" {
		return nil, fmt.Errorf("client: %s has neither a service nor a URL", name)
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	s, err := c.add(key, false)
	if err != nil {
		return nil, fmt.Errorf("client: %s: %w", name, err)
	}
	m := s.methods[name]
	if m == nil {
		m = &method{service: s, name: name, group: s.name}
	}
	if _, err := m.bind(s.config.Load(), 0); err != nil {
		return nil, err
	}
	s.methods[name] = m
	return m, nil
}

// bind returns the method's circuit. It defines the circuit again if the service's
// settings or a route's concurrency limit have changed.
func (m *method) bind(config *config, limit int) (*resilience.Circuit, error) {
	b, untimed := m.binding.Load(), m.untimed.Load()
	if b != nil && (b.config == config && b.limit == limit && b.untimed == untimed || config != m.service.config.Load()) {
		return b.circuit, nil
	}
	spec := resilience.Spec{Name: m.name, Group: m.group, AttemptTimeout: config.ConnectTimeout + config.ReadTimeout}
	spec.Defaults.Timeout = min(config.CallTimeout(), resilience.MaxDuration)
	if untimed {
		spec.Defaults.Timeout = resilience.MaxDuration
	}
	spec.Defaults.Breaker.Enabled = config.Breaker
	if m.forwards {
		spec.Settings.Isolation, spec.Settings.MaxConcurrent = resilience.Semaphore, limit
		// Spring's gateways never retry or limit rates by Resilience4j's settings, and apply its defaults
		// only to a route's named command.
		spec.Forwards, spec.NoDefaultInstance = true, m == &m.service.forward
	}
	circuit, err := m.service.client.commands.Define(spec)
	if err != nil {
		return nil, err
	}
	// Two concurrent definitions may be applied in either order. Discarding both makes
	// the next call define the command again.
	if !m.binding.CompareAndSwap(b, &binding{config, limit, untimed, circuit}) {
		m.binding.Store(&binding{circuit: circuit})
	}
	return circuit, nil
}

// outlivesCaller reports whether the command lets its work run on after a
// timeout. It allocates, so ask only when the work has no deadline.
func (m *method) outlivesCaller() bool {
	s := m.binding.Load().circuit.Settings()
	return s.Isolation == resilience.Thread && !*s.InterruptOnTimeout
}

// invoke is the typed front: it runs work, which calls [call.fetch], inside the
// method's command. The fallback may be nil. Its cause, and the error returned,
// is an *Error.
//
// An *httpapi.Error with a 4xx status, and whatever work marks as a
// [resilience.BadRequest], neither counts for the breaker nor runs the fallback.
//
// With stream set, the command's context lives until the body of the attempt that work
// returns, if any, has been read or closed.
func invoke(ctx context.Context, m *method, httpMethod, path string, prompt, stream bool,
	work func(context.Context, *call) (*attempt, error), fallback func(context.Context, error) error,
) error {
	c := &call{Call: Call{Typed: true}}
	ctx, err := c.begin(ctx, m, httpMethod, path, 0)
	if err != nil {
		return c.end(ctx, err)
	}
	_, err = c.command(ctx, prompt, stream, func(ctx context.Context) (*attempt, error) {
		a, err := work(ctx, c)
		if err != nil && (callersFault(err) || isClientError(err)) {
			err = resilience.BadRequest(err)
		}
		return a, err
	}, fallback)
	return c.end(ctx, err)
}

// command runs work in the call's command. The arguments are those of [invoke].
func (c *call) command(ctx context.Context, prompt, stream bool, work resilience.Work[*attempt], fallback func(context.Context, error) error) (*attempt, error) {
	var guarded resilience.Fallback[*attempt]
	if fallback != nil {
		guarded = func(ctx context.Context, cause error) (*attempt, error) {
			c.cause = c.newError(cause)
			return nil, fallback(ctx, c.cause)
		}
	}
	if !stream {
		return commandFor(c, prompt).Do(ctx, work, guarded)
	}
	a, release, err := commandFor(c, prompt).Hold(ctx, work, guarded, func(a *attempt) {
		if a != nil {
			_ = a.Close()
		}
	})
	a.keep(release)
	return a, err
}

// commandFor returns the call's command. prompt means that its work waits for
// nothing but instances, which it stops doing when its context ends.
func commandFor(c *call, prompt bool) resilience.Command[*attempt] {
	command := resilience.For[*attempt](c.circuit)
	if prompt && httptrace.ContextClientTrace(c.caller) == nil {
		return command.Prompt()
	}
	return command
}

// isClientError reports whether err is a service's answer that the request is wrong.
func isClientError(err error) bool {
	answer, ok := errors.AsType[*httpapi.Error](err)
	return ok && answer.Status >= http.StatusBadRequest && answer.Status < http.StatusInternalServerError
}

// settings returns the service's settings, with every default filled in.
func (c *call) settings() *Service { return &c.config.Service }

// fetch sends req, which it takes over. Of the URL it uses the path and the query.
// For typedFront it reads the whole response, whose body is the attempt's content.
func (c *call) fetch(ctx context.Context, req *http.Request, f front) (*attempt, error) {
	if req.Header == nil {
		req.Header = http.Header{}
	}
	c.config.addHeaders(req.Header)
	if outbound.OpenEnded(req) {
		resume := resilience.Pause(ctx)
		bufferQuickBody(ctx, req)
		resume()
	}
	if err := c.config.Compression.apply(req); err != nil {
		return nil, err
	}
	c.run.setRequest(req, f)
	a, err := c.run.execute(ctx)
	if err == nil && a.Status/100 == 3 && c.config.Redirects != NoRedirects && f == typedFront && !c.run.wantsHead {
		return c.run.follow(ctx, a)
	}
	return a, err
}

// setRequest makes req the template of the run's attempts. It takes over req, its
// Header and, unless it is forwarded, its URL.
func (r *run) setRequest(req *http.Request, f front) {
	r.request, r.body, r.front = req, req.Body, f
	r.requiresTLS = f == rawFront && req.URL.Scheme == "https"
	if req.Method == "" {
		req.Method = http.MethodGet
	}
	if f == forwardFront {
		return
	}
	if req.Host == req.URL.Host {
		req.Host = "" // the service's name means nothing to an instance
	}
	if host := r.config.Header["Host"]; len(host) > 0 && req.Host == "" {
		req.Host = host[0]
	}
	if base := r.config.base; base != nil && base.Path != "" {
		req.URL.RawPath = strings.TrimSuffix(base.EscapedPath(), "/") + req.URL.EscapedPath()
		req.URL.Path = strings.TrimSuffix(base.Path, "/") + req.URL.Path
	}
	if len(r.config.Query) > 0 {
		req.URL.RawQuery = withDefaults(req.URL.RawQuery, r.config.Query)
	}
}

// addHeaders adds those of the service's default headers that h lacks.
func (c *config) addHeaders(h http.Header) {
	for name, values := range c.Header {
		if _, ok := h[name]; !ok {
			h[name] = values
		}
	}
}

// withDefaults adds missing parameters to a query, whose own bytes it keeps.
func withDefaults(query string, defaults url.Values) string {
	present, _ := url.ParseQuery(query)
	missing := url.Values{}
	for name, values := range defaults {
		if !present.Has(name) {
			missing[name] = values
		}
	}
	added := missing.Encode()
	if query == "" || added == "" {
		return query + added
	}
	return query + "&" + added
}

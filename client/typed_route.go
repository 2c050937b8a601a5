package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/quickjson"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/internal/transport/result"
	"github.com/virga/virga/resilience"
)

// A typedRoute is the part of a [Method] that is not generic. Generic code is compiled
// again for each method, and an API may have hundreds. So the result is passed as dst,
// a pointer to a zero Result, which is meaningful only if there is no error.
type typedRoute struct {
	api        *API
	shape      result.Shape
	command    *method
	verb, path string
	template   *pathTemplate
	prompt     bool  // none of the user's code runs in the command
	err        error // why no call can be made
}

func newTypedRoute(api *API, name, route string, resultType reflect.Type) *typedRoute {
	m := &typedRoute{api: api, shape: result.ShapeOf(resultType)}
	m.prompt = len(api.interceptors) == 0 && !quickjson.RunsOwnCode(resultType)
	m.verb, m.path, _ = strings.Cut(route, " ")
	if strings.HasPrefix(m.path, "/") {
		m.path = api.path + m.path
	}
	if m.template, m.err = parsePathTemplate(m.path); m.err != nil {
		m.err = fmt.Errorf("client: route %q of %s#%s: %w", route, api.name, name, m.err)
	} else {
		m.command, m.err = api.client.method(api.target, api.name+"#"+name)
	}
	return m
}

// call sends req, whose arguments have been encoded.
func (m *typedRoute) call(ctx context.Context, req *Request, accept string, dst any, fallback func(context.Context, error) error) error {
	if err := req.build(m.verb); err != nil {
		return fmt.Errorf("%s: %w", m.command.name, err)
	}
	stream := m.shape.Kind.IsStream()
	prompt := m.prompt && !stream && !outbound.OpenEnded(&req.request)
	return invoke(ctx, m.command, m.verb, m.path, prompt, stream, func(ctx context.Context, c *call) (*attempt, error) {
		a, err := m.send(ctx, c, req, accept)
		switch {
		case err != nil:
			return nil, err
		case stream:
			return m.open(ctx, a, dst)
		case len(m.api.interceptors) == 0 && len(c.attempts) == 1 && a.exchange.Done:
			req.recycle()
		}
		return nil, m.interpret(ctx, a, dst)
	}, fallback)
}

// send runs the interceptors and the retry loop.
func (m *typedRoute) send(ctx context.Context, c *call, r *Request, accept string) (*attempt, error) {
	req := &r.request
	if accept != "" && req.Header["Accept"] == nil && c.settings().Header["Accept"] == nil {
		req.Header["Accept"] = []string{accept}
	}
	if len(m.api.interceptors) > 0 {
		req = req.WithContext(ctx)
	}
	for _, intercept := range m.api.interceptors {
		if err := intercept(req); err != nil {
			return nil, fmt.Errorf("interceptor: %w", err)
		}
	}
	c.run.wantsHead = m.shape.IsResponse
	if m.shape.Kind.IsStream() {
		return c.fetch(ctx, req, rawFront)
	}
	c.run.dismisses404 = m.shape.Kind != result.None && (m.api.decode404 || *c.settings().Decode404)
	return c.fetch(ctx, req, typedFront)
}

// interpret sets the result, or returns the error, for a response that has been read.
func (m *typedRoute) interpret(ctx context.Context, a *attempt, dst any) error {
	resp := a.response
	switch {
	case resp.StatusCode/100 == 2:
		return m.decode(ctx, a, dst)
	case resp.StatusCode/100 == 3 && m.shape.IsResponse, a.dismissed():
		m.bodyOf(dst, a)
		return nil
	}
	body, _ := a.decompressed() // the status is worth having without it
	var err error = httpapi.ReadError(&http.Response{StatusCode: resp.StatusCode, Header: resp.Header, Body: io.NopCloser(bytes.NewReader(body))})
	if overloaded(resp) {
		err = resilience.Busy(err)
	}
	return err
}

package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/transport/outbound"
)

// Fetch makes a call through the typed front, and gives the answer of any status
// as a response.
func (c *Client) Fetch(service string, req *http.Request) (*http.Response, error) {
	return c.FetchOr(service, req, nil)
}

// FetchOr is Fetch with a fallback.
func (c *Client) FetchOr(service string, req *http.Request, fallback func(context.Context, error) (*http.Response, error)) (*http.Response, error) {
	m, err := c.method(target{service: service}, "Test#"+service)
	if err != nil {
		return nil, err
	}
	resp, err := invoke(req.Context(), m, req.Method, req.URL.Path, !outbound.HasBody(req), func(ctx context.Context, call *call) (*http.Response, error) {
		a, err := call.fetch(ctx, cloneRequest(req), typedFront)
		if err != nil {
			return nil, err
		}
		resp := a.response
		if resp.Body = io.NopCloser(bytes.NewReader(a.content)); resp.StatusCode >= http.StatusBadRequest {
			return nil, httpapi.ReadError(resp)
		}
		return resp, nil
	}, fallback, nil)
	if answer, ok := errors.AsType[*httpapi.Error](err); ok {
		return &http.Response{StatusCode: answer.Status, Body: io.NopCloser(bytes.NewReader(answer.Body))}, nil
	}
	return resp, err
}

// RetryAfter reads a Retry-After header.
var RetryAfter = retryAfter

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
	var fetched *http.Response
	resp := &fetched
	var answer func(context.Context, error) error
	if fallback != nil {
		answer = func(ctx context.Context, cause error) error {
			other, err := fallback(ctx, cause)
			resp = &other
			return err
		}
	}
	err = invoke(req.Context(), m, req.Method, req.URL.Path, !outbound.HasBody(req), false, func(ctx context.Context, call *call) (*attempt, error) {
		a, err := call.fetch(ctx, cloneRequest(req), typedFront)
		if err != nil {
			return nil, err
		}
		fetched = a.response
		if fetched.Body = io.NopCloser(bytes.NewReader(a.content)); fetched.StatusCode >= http.StatusBadRequest {
			return nil, httpapi.ReadError(fetched)
		}
		return nil, nil
	}, answer)
	if answer, ok := errors.AsType[*httpapi.Error](err); ok {
		return &http.Response{StatusCode: answer.Status, Body: io.NopCloser(bytes.NewReader(answer.Body))}, nil
	}
	if err != nil {
		return nil, err
	}
	return *resp, nil
}

// RetryAfter reads a Retry-After header.
var RetryAfter = retryAfter

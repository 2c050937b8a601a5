package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/internal/spring/names"
)

// A Fallback answers for a backend that gave no response: it has no instance,
// its circuit is open or full, or the call failed or timed out. A nil Reply
// leaves the request to the next fallback, or to an error.
type Fallback func(x *Exchange, cause error) *Reply

func (c *config) compileFallbacks() error {
	c.fallbacks = make(map[string]*Reply, len(c.Fallbacks))
	for service, reply := range c.Fallbacks {
		if err := reply.validate(); err != nil {
			return settingError("Fallbacks["+service+"]", err)
		}
		reply.Header = reply.header()
		c.fallbacks[names.Fold(service)] = &reply
	}
	return nil
}

func (r Reply) validate() error {
	if r.Status != 0 && (r.Status < 200 || r.Status > 599) {
		return fmt.Errorf("the status %d is not from 200 to 599", r.Status)
	}
	if r.Body != "" && (r.Status == http.StatusNoContent || r.Status == http.StatusNotModified) {
		return fmt.Errorf("the status %d allows no body", r.Status)
	}
	for name, values := range r.Header {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(strings.Join(values, "")) {
			return fmt.Errorf("the header %q has a character that HTTP does not allow", name)
		}
	}
	return nil
}

// header returns a complete copy of the reply's headers.
func (r Reply) header() http.Header {
	h := make(http.Header, len(r.Header)+2)
	for name, values := range r.Header {
		h[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
	h.Set("Content-Length", strconv.Itoa(len(r.Body)))
	switch {
	case h["Content-Type"] != nil || r.Body == "":
	case json.Valid([]byte(r.Body)):
		h.Set("Content-Type", "application/json")
	default:
		h.Set("Content-Type", "text/plain; charset=utf-8")
	}
	return h
}

func (r Reply) response() *http.Response {
	return &http.Response{
		StatusCode:    cmp.Or(r.Status, http.StatusOK),
		Header:        r.header(),
		Body:          io.NopCloser(strings.NewReader(r.Body)),
		ContentLength: int64(len(r.Body)),
	}
}

// fallback returns the reply for a failed call, if there is one.
func (g *Gateway) fallback(x *Exchange, cause error) *Reply {
	if x.grpc {
		return nil // a Reply means nothing to a gRPC client
	}
	keys := []string{x.route.key, "*"}
	if x.route.url != nil {
		keys = keys[:1] // as in Zuul, the default is for services
	}
	for _, key := range keys {
		if reply := x.table.fallbacks[key]; reply != nil {
			return reply
		}
		if provide := g.fallbacks[key]; provide != nil {
			if reply := provide(x, cause); reply != nil {
				return reply
			}
		}
	}
	return nil
}

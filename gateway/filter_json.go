package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
)

// maxJSONBytes bounds a response that is held in memory to remove its attributes.
const maxJSONBytes = 16 << 20

// removeJSONAttributes fails a JSON response that it cannot read, since the attributes may be secret.
func removeJSONAttributes(a *arguments) RouteFilter {
	fields, recursive := a.restAndFlag("deleteRecursively", false)
	return RouteFilter{
		Request: func(x *Exchange) error {
			delete(x.Outbound.Header, "Accept-Encoding")
			delete(x.Outbound.Header, "Range")
			return nil
		},
		Response: func(x *Exchange) error {
			resp := x.Response
			kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
			if kind != "application/json" && !strings.HasSuffix(kind, "+json") || resp.Body == http.NoBody {
				return nil
			}
			body, err := io.ReadAll(io.LimitReader(resp.Body, maxJSONBytes+1))
			if err != nil {
				return errBadGateway.Wrap(err)
			}
			if len(body) > maxJSONBytes || len(body) > 0 && !json.Valid(body) {
				return errBadGateway.Wrap(errors.New("the response is not JSON of at most 16 MiB"))
			}
			body = appendWithout(nil, bytes.TrimSpace(body), fields, recursive)
			resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			return nil
		},
	}
}

// appendWithout appends a valid JSON value without the named members. The others
// keep their order, and their numbers keep their digits.
func appendWithout(dst, value []byte, fields []string, recursive bool) []byte {
	if len(value) == 0 || value[0] != '{' && (value[0] != '[' || !recursive) {
		return append(dst, value...)
	}
	d := json.NewDecoder(bytes.NewReader(value))
	_, _ = d.Token() // no call on d can fail, since the value is valid
	dst = append(dst, value[0])
	for start := len(dst); d.More(); {
		var key []byte
		var dropped bool
		if value[0] == '{' {
			name, _ := d.Token()
			key, _ = json.Marshal(name)
			key, dropped = append(key, ':'), slices.Contains(fields, name.(string))
		}
		var member json.RawMessage
		_ = d.Decode(&member)
		if dropped {
			continue
		}
		if len(dst) > start {
			dst = append(dst, ',')
		}
		if dst = append(dst, key...); recursive {
			dst = appendWithout(dst, member, fields, true)
		} else {
			dst = append(dst, member...)
		}
	}
	return append(dst, value[len(value)-1])
}

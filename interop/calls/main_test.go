package calls

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/service/servicetest"
)

// twins are the two running shops, each under the context path /shop.
type twins struct {
	java, virga string // their URLs
	fleet       *servicetest.Fleet
}

func TestTwins(t *testing.T) {
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		const contextPath = "server.servlet.context-path=/shop"
		fleet := servicetest.New(t)
		w := twins{
			java: g.Start(t, "app", contextPath, "server.error.include-message=always", "spring.web.error.include-message=always",
				"server.compression.enabled=true", "server.compression.min-response-size=1").URL + "/shop",
			virga: fleet.Start(App(), contextPath).URL(),
			fleet: fleet,
		}
		t.Run("JSON values", w.compareJSON)
		t.Run("parameters", w.compareParameters)
		t.Run("requests", w.compareRequests)
		t.Run("errors", w.compareErrors)
		t.Run("Feign", w.callWithFeign)
		t.Run("generated client", w.callWithGo)
		t.Run("Java's forms", w.readJavaForms)
	})
}

// A request is sent as it is to a twin.
type request struct{ method, target, contentType, body string }

type answer struct {
	status int
	header http.Header
	body   string
}

// send takes further headers as names and values in turn. It follows no redirect.
func (r request) send(t *testing.T, base string, header ...string) answer {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), r.method, base+r.target, strings.NewReader(r.body))
	if err != nil {
		t.Fatal(err)
	}
	if r.contentType != "" {
		req.Header.Set("Content-Type", r.contentType)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return answer{resp.StatusCode, resp.Header, string(body)}
}

// String returns what must be the same for both twins: the status, and for a
// success the meaning of the body.
func (a answer) String() string {
	if a.status != http.StatusOK {
		return fmt.Sprint(a.status)
	}
	return meaning(a.body)
}

// meaning evens out the spelling of a JSON object, without virga's own decoder.
// A member that is null or empty is left out, and an instant is put in UTC.
func meaning(body string) string {
	var members map[string]json.RawMessage
	if json.Unmarshal([]byte(body), &members) != nil {
		return body
	}
	values := map[string]any{}
	for name, raw := range members {
		var (
			instant time.Time
			whole   int64
			value   any
		)
		switch text := string(raw); {
		case text == "null", text == "[]", text == "{}":
		case json.Unmarshal(raw, &instant) == nil:
			values[name] = instant.UTC()
		case name == "id" && json.Unmarshal(raw, &whole) == nil:
			values[name] = whole // a float64 would lose digits
		case json.Unmarshal(raw, &value) == nil:
			values[name] = value
		}
	}
	text, _ := json.Marshal(values)
	return string(text)
}

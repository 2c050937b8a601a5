package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rs/cors"
)

// A wildcard has to be a whole label: https://*shop.example would admit
// https://evilshop.example.
var originForm = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]*://((\*\.)?[^/*?#@\s]+|[^/*?#@\s]+:\*)$`)

func (c *config) compileCORS() error {
	s := c.CORS
	if len(s.Origins) == 0 {
		return nil
	}
	origins := make([]string, len(s.Origins))
	for i, origin := range s.Origins {
		origins[i] = strings.TrimSuffix(origin, "/")
		if origin == "*" && s.Credentials {
			return settingError("CORS.Origins", errors.New("with credentials, * would let any site act as the user; list the sites"))
		}
		if origin != "*" && !originForm.MatchString(origins[i]) {
			return settingError("CORS.Origins", fmt.Errorf("%q is not an origin such as https://shop.example or https://*.shop.example", origin))
		}
	}
	methods := upperAll(s.Methods)
	if len(methods) == 0 || slices.Contains(methods, "*") {
		methods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}
	}
	if len(s.Headers) == 0 {
		s.Headers = []string{"*"}
	}
	c.cors = cors.New(cors.Options{
		AllowedOrigins: origins, AllowedMethods: methods, AllowedHeaders: s.Headers,
		ExposedHeaders: s.ExposedHeaders, AllowCredentials: s.Credentials,
		MaxAge: int(cmp.Or(s.MaxAge, 30*time.Minute) / time.Second),
	})
	return nil
}

func upperAll(words []string) []string {
	upper := make([]string, len(words))
	for i, w := range words {
		upper[i] = strings.ToUpper(w)
	}
	return upper
}

// applyCORS adds the headers that a page needs to read the answer, if CORS is on.
// It reports whether it has answered the request: a preflight, or one that a rule refuses.
func (x *Exchange) applyCORS() (answered bool) {
	r := x.Request
	switch rule := x.table.corsRule(r); {
	case rule != nil:
		return rule.apply(x)
	case x.table.cors == nil:
		return false
	}
	x.table.cors.HandlerFunc(x.w, r)
	if isPreflight(r) {
		x.result.Status = http.StatusNoContent
	}
	return isPreflight(r)
}

// addCORSHeaders adds those headers to an error.
func (c *config) addCORSHeaders(w http.ResponseWriter, r *http.Request) {
	policy := c.cors
	if rule := c.corsRule(r); rule != nil {
		policy = rule.policy
	}
	if policy != nil && !isPreflight(r) {
		policy.HandlerFunc(w, r)
	}
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != ""
}

// AddCORSHeaders adds the gateway's CORS headers to an error that is answered in
// front of it, such as a load shedder's refusal.
func (g *Gateway) AddCORSHeaders(w http.ResponseWriter, r *http.Request) {
	g.table.Load().addCORSHeaders(w, r)
}

// dropCORS removes a backend's CORS headers. Browsers refuse a doubled one, and
// a backend's * would undo the gateway's list.
func dropCORS(h http.Header) {
	for name := range h {
		if strings.HasPrefix(name, "Access-Control-") {
			delete(h, name)
		}
	}
}

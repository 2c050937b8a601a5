package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rs/cors"

	"github.com/virga/virga/internal/spring/ant"
)

// A corsRule is a compiled CORSRule.
type corsRule struct {
	path   *ant.Template
	policy *cors.Cors
	// headers adds the policy's headers, and writes no status.
	headers http.Handler
}

func (c *config) compileCORSRules() error {
	for i, s := range c.CORSRules {
		rule, err := s.compile()
		if err != nil {
			return settingError(fmt.Sprintf("CORSRules[%d]", i), err)
		}
		c.corsRules = append(c.corsRules, rule)
	}
	return nil
}

var portList = regexp.MustCompile(`:\[(\*|\d+(?:,\d+)*)\]$`)

func (s CORSRule) compile() (rule corsRule, err error) {
	if rule.path, err = ant.CompilePath(s.Path, true); err != nil {
		return rule, err
	}
	if s.Credentials && slices.Contains(s.Origins, "*") {
		return rule, errors.New("with credentials, the origin * would let any site act as the user; list the sites")
	}
	allowed := []string{`\b\B`} // which matches nothing
	for _, origin := range s.Origins {
		allowed = append(allowed, regexp.QuoteMeta(strings.TrimSuffix(origin, "/")))
	}
	for _, pattern := range s.OriginPatterns {
		pattern = strings.TrimSuffix(pattern, "/")
		ports := ""
		if m := portList.FindStringSubmatch(pattern); m != nil {
			pattern, ports = strings.TrimSuffix(pattern, m[0]), ":(?:"+strings.ReplaceAll(m[1], ",", "|")+")"
			if m[1] == "*" {
				ports = `(?::\d+)?`
			}
		}
		allowed = append(allowed, strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")+ports)
	}
	origins, err := regexp.Compile(`(?i)^(?:` + strings.Join(allowed, "|") + `)$`)
	if err != nil {
		return rule, err
	}
	options := cors.Options{
		AllowedMethods: upperAll(s.Methods), AllowedHeaders: s.Headers, ExposedHeaders: s.ExposedHeaders,
		AllowCredentials: s.Credentials, MaxAge: int(s.MaxAge / time.Second), OptionsPassthrough: true,
	}
	if slices.Contains(s.Origins, "*") {
		options.AllowedOrigins = []string{"*"}
	} else {
		options.AllowOriginFunc = origins.MatchString
	}
	switch {
	case len(s.Methods) == 0:
		options.AllowedMethods = []string{"GET", "HEAD"}
	case slices.Contains(s.Methods, "*"):
		options.AllowedMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}
	}
	if len(s.Headers) == 0 {
		options.AllowedHeaders = []string{"Origin"} // an empty list would get the library's defaults
	}
	rule.policy = cors.New(options)
	rule.headers = rule.policy.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	return rule, nil
}

// corsRule returns the rule for a request, or nil.
func (c *config) corsRule(r *http.Request) *corsRule {
	for i := range c.corsRules {
		if _, ok := c.corsRules[i].path.Match(rawPath(r.URL), nil); ok {
			return &c.corsRules[i]
		}
	}
	return nil
}

// apply is [Exchange.applyCORS] for a path that has a rule.
func (rule *corsRule) apply(x *Exchange) (answered bool) {
	r := x.Request
	if !x.isCrossOrigin() {
		x.Header().Add("Vary", "Origin")
		return false
	}
	rule.headers.ServeHTTP(x.w, r)
	switch {
	case x.Header()["Access-Control-Allow-Origin"] == nil:
		x.fail(errCORS)
	case isPreflight(r):
		x.result.Status = http.StatusOK
		x.w.WriteHeader(http.StatusOK)
	default:
		return false
	}
	return true
}

// isCrossOrigin reports whether a page of another origin made the request. The scheme
// is not compared, since a proxy in front may have ended TLS.
func (x *Exchange) isCrossOrigin() bool {
	origin := x.Request.Header.Get("Origin")
	if origin == "" {
		return false
	}
	scheme, host, _ := strings.Cut(origin, "://")
	own := strings.TrimSuffix(x.trustedHeader("X-Forwarded-Host", x.Request.Host), ":"+defaultPort(scheme))
	return !strings.EqualFold(host, own) || scheme == "http" && x.Request.TLS != nil
}

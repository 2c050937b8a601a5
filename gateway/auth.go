package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/internal/spring/ant"
	"github.com/virga/virga/internal/transport/denial"
)

type authenticator struct {
	verifier   *auth.Verifier
	challenges []string
	rules      []compiledRule
	// Some backends ignore case, so the rules are also applied in lower case.
	exact, lower index
}

type compiledRule struct {
	pattern *ant.Pattern
	methods []string
	public  bool
	needs   []auth.Rule
}

func (s Auth) credentials() auth.Settings {
	return auth.Settings{JWT: s.JWT, Introspection: s.Introspection, Claims: s.Claims, Users: s.Users}
}

func (c *config) compileAuth() error {
	verifier, err := auth.New(c.Auth.credentials())
	if invalid, ok := errors.AsType[*auth.SettingError](err); ok {
		return settingError("Auth."+invalid.Field, invalid.Err)
	}
	if err != nil {
		return err
	}
	a := &authenticator{verifier: verifier, challenges: verifier.Challenges("gateway")}
	if len(a.challenges) == 0 {
		if len(c.Auth.Rules) > 0 {
			return settingError("Auth.Rules", errors.New("there are rules, but no key or user to verify anyone by"))
		}
		return nil
	}
	for i, rule := range c.Auth.Rules {
		if err := a.addRule(rule); err != nil {
			return settingError(fmt.Sprintf("Auth.Rules[%d]", i), err)
		}
	}
	c.auth = a
	return nil
}

func (a *authenticator) addRule(rule Rule) error {
	compiled := compiledRule{methods: upperAll(rule.Methods), public: rule.Public}
	if len(rule.Scopes) > 0 {
		compiled.needs = append(compiled.needs, auth.AnyScope(rule.Scopes...))
	}
	if len(rule.Roles) > 0 {
		compiled.needs = append(compiled.needs, auth.AnyRole(rule.Roles...))
	}
	if rule.Public && len(compiled.needs) > 0 {
		return errors.New("a rule cannot both be public and need scopes or roles")
	}
	for _, method := range rule.Methods {
		if !httpguts.ValidHeaderFieldName(method) || method == "*" {
			return fmt.Errorf("%q is not a method", method)
		}
	}
	if strings.Contains(strings.ReplaceAll(rule.Path, " ", ""), ",/") {
		return errors.New("the path is a list, which would match no request; write a rule for each path")
	}
	exact, err := compilePattern(rule.Path)
	if err != nil {
		return err
	}
	compiled.pattern = exact
	a.exact.add(exact)
	// Lower case would change the meaning of an expression such as {id:\D+}.
	lower := exact
	if !strings.Contains(rule.Path, `\`) {
		lower, err = compilePattern(strings.ToLower(rule.Path))
		if err != nil {
			return err
		}
	}
	a.lower.add(lower)
	a.rules = append(a.rules, compiled)
	return nil
}

// admits reports whether id, which may be nil, satisfies the rule for every
// way in which a backend could understand the request.
func (a *authenticator) admits(id *Identity, r *http.Request, readings []string) bool {
	for _, method := range methodsOf(r) {
		for _, path := range readings {
			if !a.ruleFor(&a.exact, method, path).admits(id) || !a.ruleFor(&a.lower, method, strings.ToLower(path)).admits(id) {
				return false
			}
		}
	}
	return true
}

// methodsOf returns the methods that a backend could take r to have.
func methodsOf(r *http.Request) []string {
	methods := []string{r.Method}
	for _, name := range [...]string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"} {
		if method := r.Header.Get(name); method != "" {
			methods = append(methods, method)
		}
	}
	for i, method := range methods {
		methods[i] = strings.ToUpper(method)
	}
	return methods
}

func (r compiledRule) appliesTo(method string) bool {
	return len(r.methods) == 0 || slices.Contains(r.methods, method) || method == http.MethodHead && slices.Contains(r.methods, http.MethodGet)
}

func (a *authenticator) ruleFor(patterns *index, method, path string) compiledRule {
	for i := patterns.firstIgnoringSlash(path, 0); i != noMatch; i = patterns.firstIgnoringSlash(path, i+1) {
		if a.rules[i].appliesTo(method) {
			return a.rules[i]
		}
	}
	return compiledRule{}
}

func (r compiledRule) admits(id *Identity) bool {
	if id == nil {
		return r.public
	}
	return !slices.ContainsFunc(r.needs, func(need auth.Rule) bool { return !need.Admits(id) })
}

// authenticate sets the exchange's Identity, or returns why the request is refused.
func (g *Gateway) authenticate(x *Exchange, readings []string) error {
	a, r := x.table.auth, x.Request
	var refusal error = denial.ErrUnauthorized
	if len(r.Header["Authorization"]) > 0 {
		// The limit is checked first, so that a limited client cannot keep guessing.
		failures := x.bucket(failureBucket)
		if wait := g.limiter.peek(failures); wait > 0 {
			return x.rateLimited(wait)
		}
		id, err := a.verifier.Verify(r.Context(), r.Header["Authorization"])
		switch {
		case err == nil:
			x.Identity = id
		case errors.Is(err, auth.ErrUnavailable):
			refusal = denial.ErrUnverifiable.Wrap(err)
		default:
			refusal = denial.ErrUnauthorized.Wrap(err)
			if failures.amount > 0 {
				g.limiter.take(failures)
			}
		}
	}
	// Invalid credentials do not block a public path: they may be meant for the
	// backend, as when it is the one that issues tokens.
	if a.admits(x.Identity, r, readings) && (x.passesDeclaredRules(readings) || a.admits(nil, r, readings)) {
		return nil
	}
	if x.Identity != nil {
		return denial.ErrForbidden
	}
	if errors.Is(refusal, denial.ErrUnauthorized) {
		for _, challenge := range a.challenges {
			x.w.Header().Add("WWW-Authenticate", challenge)
		}
	}
	return refusal
}

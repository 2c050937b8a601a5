package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// An Identity is who the gateway has verified a client to be. It may be shared
// between requests and must not be changed.
type Identity struct {
	// Subject is the user's name, or the token's sub, user_name or client_id.
	Subject string
	// Scopes are the user's, or the token's scope, scp and authorities.
	Scopes []string
	// Claims are the token's, with numbers as json.Number.
	Claims map[string]any

	header http.Header // what backends are told
}

func newIdentity(subject string, scopes []string) (*Identity, error) {
	if !survivesAsHeader(subject) {
		return nil, errors.New("the name has a control character, or space at an end")
	}
	id := &Identity{Subject: subject, Scopes: scopes, header: http.Header{}}
	if subject != "" {
		id.header.Set(SubjectHeader, subject)
	}
	if len(scopes) > 0 {
		id.header.Set(ScopesHeader, strings.Join(scopes, " "))
	}
	return id, nil
}

// survivesAsHeader reports whether a backend would get exactly value. A subject
// "admin " must not arrive as "admin".
func survivesAsHeader(value string) bool {
	return httpguts.ValidHeaderFieldValue(value) && strings.TrimSpace(value) == value
}

func isScope(s string) bool {
	return s != "" && survivesAsHeader(s) && !strings.ContainsAny(s, " \t")
}

type authenticator struct {
	tokens *tokenVerifier // nil without JWT
	users  *userList      // nil without users
	rules  []Rule
	// Some backends ignore case, so the rules are also applied in lower case.
	exact, lower index
}

func (c *config) compileAuth() (err error) {
	a := &authenticator{rules: slices.Clone(c.Auth.Rules)}
	if a.tokens, err = newTokenVerifier(c.Auth.JWT); err != nil {
		return err
	}
	if a.users, err = newUserList(c.Auth.Users); err != nil {
		return err
	}
	if a.tokens == nil && a.users == nil {
		if len(a.rules) > 0 {
			return settingError("Auth.Rules", errors.New("there are rules, but no key or user to verify anyone by"))
		}
		return nil
	}
	for i, rule := range a.rules {
		if err := a.addRule(rule); err != nil {
			return settingError(fmt.Sprintf("Auth.Rules[%d]", i), err)
		}
		a.rules[i].Methods, a.rules[i].Scopes = upperAll(rule.Methods), slices.Clone(rule.Scopes)
	}
	c.auth = a
	return nil
}

func (a *authenticator) addRule(rule Rule) error {
	if rule.Public && len(rule.Scopes) > 0 {
		return errors.New("a rule cannot both be public and need scopes")
	}
	for _, method := range rule.Methods {
		if !httpguts.ValidHeaderFieldName(method) || method == "*" {
			return fmt.Errorf("%q is not a method", method)
		}
	}
	exact, err := compilePattern(rule.Path)
	if err != nil {
		return err
	}
	a.exact.add(exact)
	// Lower case would change the meaning of an expression such as {id:\D+}.
	lower := exact
	if !strings.Contains(rule.Path, `\`) {
		if lower, err = compilePattern(strings.ToLower(rule.Path)); err != nil {
			return err
		}
	}
	a.lower.add(lower)
	return nil
}

// admits reports whether id, which may be nil, satisfies the rule for every
// way in which a backend could understand the request.
func (a *authenticator) admits(id *Identity, r *http.Request, readings []string) bool {
	methods := []string{r.Method}
	for _, name := range [...]string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"} {
		if method := r.Header.Get(name); method != "" {
			methods = append(methods, method)
		}
	}
	for _, method := range methods {
		method = strings.ToUpper(method)
		for _, path := range readings {
			if !a.ruleFor(&a.exact, method, path).admits(id) || !a.ruleFor(&a.lower, method, strings.ToLower(path)).admits(id) {
				return false
			}
		}
	}
	return true
}

func (a *authenticator) ruleFor(patterns *index, method, path string) Rule {
	for i := patterns.firstLoosely(path, 0); i != noMatch; i = patterns.firstLoosely(path, i+1) {
		methods := a.rules[i].Methods
		if len(methods) == 0 || slices.Contains(methods, method) || method == http.MethodHead && slices.Contains(methods, http.MethodGet) {
			return a.rules[i]
		}
	}
	return Rule{}
}

func (r Rule) admits(id *Identity) bool {
	if id == nil {
		return r.Public
	}
	return len(r.Scopes) == 0 || slices.ContainsFunc(r.Scopes, func(s string) bool { return slices.Contains(id.Scopes, s) })
}

// identify verifies the request's credentials. Its errors never quote them.
func (a *authenticator) identify(ctx context.Context, r *http.Request) (*Identity, error) {
	values := r.Header["Authorization"]
	if len(values) > 1 {
		// A backend might read another than the one verified.
		return nil, errors.New("more than one Authorization header")
	}
	scheme, credentials, _ := strings.Cut(values[0], " ")
	if a.tokens != nil && strings.EqualFold(scheme, "Bearer") {
		return a.tokens.verify(ctx, strings.TrimSpace(credentials))
	}
	if name, password, ok := r.BasicAuth(); ok && a.users != nil {
		return a.users.verify(ctx, name, password)
	}
	return nil, errors.New("credentials of a kind that is not in use")
}

// authenticate sets the exchange's Identity, or returns why it may not pass.
func (g *Gateway) authenticate(x *Exchange, readings []string) error {
	a, r := x.table.auth, x.Request
	var refusal error = errUnauthorized
	if len(r.Header["Authorization"]) > 0 {
		// The limit is looked at first, or guessing could go on behind the 429s.
		failures := x.bucket(failureBucket)
		if wait := g.limiter.peek(failures); wait > 0 {
			return x.tooMany(wait)
		}
		id, err := a.identify(r.Context(), r)
		switch {
		case err == nil:
			x.Identity = id
		case errors.Is(err, errNoKeys):
			refusal = errAuthUnavailable.Wrap(err)
		default:
			refusal = errUnauthorized.Wrap(err)
			if failures.amount > 0 {
				g.limiter.take(failures)
			}
		}
	}
	// Credentials that fail do not bar a public path: they may be meant for the
	// backend, as when it is the one that issues tokens.
	if a.admits(x.Identity, r, readings) {
		return nil
	}
	if x.Identity != nil {
		return errForbidden
	}
	if errors.Is(refusal, errUnauthorized) {
		if a.tokens != nil {
			x.w.Header().Add("WWW-Authenticate", "Bearer")
		}
		if a.users != nil {
			x.w.Header().Add("WWW-Authenticate", `Basic realm="gateway", charset="UTF-8"`)
		}
	}
	return refusal
}

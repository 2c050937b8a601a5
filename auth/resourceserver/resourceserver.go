// Package resourceserver has a service verify bearer tokens itself, configured by
// the keys of Spring Security's resource server.
package resourceserver

import (
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/tokenkeys"
	"github.com/virga/virga/internal/transport/denial"
	"github.com/virga/virga/service"
)

var errNotPublic = errors.New("the request has no token, and its route is not marked with auth.Public")

// Module requires a valid token on every route of the service's handler that is not
// marked with [auth.Public]. A handler gets the result from [auth.Caller].
// Management keeps its own access rule. A server of package rpc has its methods checked too.
//
// The module is idle until a key under spring.security.oauth2.resourceserver names
// an issuer, its keys or its introspection endpoint. Changes to those keys apply at once.
func Module() service.Module { return service.Module{Name: "resourceserver", Start: start} }

func start(svc *service.Service) error {
	live, err := configcenter.Derive(svc.Config(), func(snapshot *configcenter.Snapshot) (auth.Settings, error) {
		return springkeys.Read(snapshot, tokenkeys.Service)
	})
	if err != nil {
		return err
	}
	svc.ClaimKeys(tokenkeys.All()...)
	g := new(guard)
	live.Follow(g.update)
	svc.Provide(g)
	svc.Use(g.authenticate)
	// Middleware in between may change the path or the method, and so the route.
	svc.UseLast(func(next, routes http.Handler) http.Handler {
		g.routes = routes
		return g.refuseAnonymous(next)
	})
	return nil
}

type guard struct {
	verifier atomic.Pointer[auth.Verifier] // nil while idle
	routes   http.Handler                  // set before the first request
}

// Verifier returns nil while the module is idle. Package rpc checks tokens with it.
func (g *guard) Verifier() *auth.Verifier { return g.verifier.Load() }

// update takes settings that have been validated.
func (g *guard) update(s auth.Settings) {
	if !tokenkeys.IsOn(s) {
		g.verifier.Store(nil)
		return
	}
	create := auth.New
	if old := g.verifier.Load(); old != nil {
		create = old.WithSettings
	}
	next, err := create(s)
	if err != nil {
		next = new(auth.Verifier) // which accepts no token
	}
	g.verifier.Store(next)
}

// authenticate puts the caller in the context. As in Spring Security, an invalid
// token is refused even on a public route.
func (g *guard) authenticate(next http.Handler) http.Handler {
	anonymous := g.refuseAnonymous(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		verifier := g.verifier.Load()
		if verifier == nil {
			next.ServeHTTP(w, r)
			return
		}
		id, err := verifier.Verify(r.Context(), r.Header["Authorization"])
		switch {
		case err == nil:
			next.ServeHTTP(w, r.WithContext(auth.WithCaller(r.Context(), id)))
		case errors.Is(err, auth.ErrNoCredentials):
			anonymous.ServeHTTP(w, r)
		case errors.Is(err, auth.ErrUnavailable) && r.Context().Err() != nil:
			httpapi.WriteError(w, r, r.Context().Err())
		case errors.Is(err, auth.ErrUnavailable):
			httpapi.WriteError(w, r, denial.ErrUnverifiable.Wrap(err))
		default:
			w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token"`)
			httpapi.WriteError(w, r, denial.ErrUnauthorized.Wrap(err))
		}
	})
}

// refuseAnonymous answers 401 to a request without a caller, unless its route is public.
func (g *guard) refuseAnonymous(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.verifier.Load() != nil && auth.Caller(r.Context()) == nil && !auth.IsPublic(g.routes, r) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			httpapi.WriteError(w, r, denial.ErrUnauthorized.Wrap(errNotPublic))
			return
		}
		next.ServeHTTP(w, r)
	})
}

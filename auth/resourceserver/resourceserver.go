// Package resourceserver has a service verify bearer tokens itself, configured by
// the JWT keys of Spring Security's resource server.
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
	"github.com/virga/virga/service"
)

var (
	errUnauthorized = httpapi.NewError(http.StatusUnauthorized, "unauthorized", "valid credentials are required")
	errUnavailable  = httpapi.NewError(http.StatusServiceUnavailable, "auth_unavailable", "credentials cannot be verified now")
)

// Module requires a valid JWT on every route of the service's handler, as Spring
// Boot does by default. Management keeps its own access rule.
//
// The module is idle until a key under spring.security.oauth2.resourceserver.jwt
// names an issuer or its keys. Changes to those keys apply at once.
func Module() service.Module { return service.Module{Name: "resourceserver", Start: start} }

func start(svc *service.Service) error {
	live, err := configcenter.Derive(svc.Config(), read)
	if err != nil {
		return err
	}
	svc.ClaimKeys(tokenkeys.All()...)
	g := new(guard)
	live.Follow(g.update)
	svc.Use(g.wrap)
	return nil
}

func read(snapshot *configcenter.Snapshot) (auth.JWT, error) {
	r := springkeys.NewReader(snapshot)
	j := tokenkeys.Service(r)
	return j, r.Err()
}

type guard struct {
	verifier atomic.Pointer[auth.Verifier] // nil while idle
}

// update takes settings that read has validated.
func (g *guard) update(j auth.JWT) {
	if !tokenkeys.IsOn(j) {
		g.verifier.Store(nil)
		return
	}
	create := auth.New
	if old := g.verifier.Load(); old != nil {
		create = old.WithSettings
	}
	next, err := create(auth.Settings{JWT: j})
	if err != nil {
		next = new(auth.Verifier) // which refuses everyone
	}
	g.verifier.Store(next)
}

func (g *guard) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		verifier := g.verifier.Load()
		if verifier == nil {
			next.ServeHTTP(w, r)
			return
		}
		id, err := verifier.Verify(r.Context(), r.Header["Authorization"])
		switch {
		case errors.Is(err, auth.ErrUnavailable):
			httpapi.WriteError(w, r, errUnavailable.Wrap(err))
		case err != nil:
			w.Header().Set("WWW-Authenticate", "Bearer")
			httpapi.WriteError(w, r, errUnauthorized.Wrap(err))
		default:
			next.ServeHTTP(w, r.WithContext(auth.WithCaller(r.Context(), id)))
		}
	})
}

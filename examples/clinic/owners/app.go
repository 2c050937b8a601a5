// Package owners is the service that keeps owners and their pets.
package owners

import (
	"context"
	"errors"
	"net/http"

	"github.com/virga/virga/auth/oauth2client"
	"github.com/virga/virga/auth/resourceserver"
	"github.com/virga/virga/examples/clinic/api"
	"github.com/virga/virga/examples/clinic/database"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/service"
)

// App describes the service.
func App() service.App {
	return service.App{Name: "owners", Modules: []service.Module{resourceserver.Module(), oauth2client.Module()}, Build: build}
}

var errVisitsUnavailable = errors.New("the visits are unavailable")

func build(svc *service.Service) (http.Handler, error) {
	db, err := database.Open(svc, schema)
	if err != nil {
		return nil, err
	}
	visits := api.NewVisitsClient(svc.Client(), api.VisitsFallback{
		OfPets: func(ctx context.Context, _ []int64, cause error) ([]api.Visit, error) {
			svc.Logger().WarnContext(ctx, "answering without visits", "cause", cause)
			return nil, errVisitsUnavailable
		},
	})
	mux := http.NewServeMux()
	api.MountOwners(mux, owners{db, visits}, httpapi.WithMiddleware(database.RefuseBadData))
	return mux, nil
}

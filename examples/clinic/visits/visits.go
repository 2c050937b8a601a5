// Package visits is the service that keeps appointments.
package visits

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"strings"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/auth/oauth2client"
	"github.com/virga/virga/auth/resourceserver"
	"github.com/virga/virga/examples/clinic/api"
	"github.com/virga/virga/examples/clinic/database"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/service"
)

// App describes the service.
func App() service.App {
	return service.App{Name: "visits", Modules: []service.Module{resourceserver.Module(), oauth2client.Module()}, Build: build}
}

func build(svc *service.Service) (http.Handler, error) {
	db, err := database.Open(svc, schema)
	if err != nil {
		return nil, err
	}
	// There is no fallback: only the other service can say that a pet exists.
	owners := api.NewOwnersClient(svc.Client(), api.OwnersFallback{})
	mux := http.NewServeMux()
	api.MountVisits(mux, visits{db, owners}, httpapi.WithMiddleware(database.RefuseBadData))
	return mux, nil
}

const schema = `
CREATE TABLE IF NOT EXISTS visits (
	id        BIGSERIAL PRIMARY KEY,
	pet_id    BIGINT NOT NULL,
	date      DATE NOT NULL,
	reason    TEXT NOT NULL,
	booked_by TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS visits_by_pet ON visits (pet_id)`

const selectVisits = "SELECT id, pet_id, date, reason, booked_by FROM visits"

func fields(v *api.Visit) []any { return []any{&v.ID, &v.PetID, &v.Date, &v.Reason, &v.BookedBy} }

// visits implements api.Visits.
type visits struct {
	db     *sql.DB
	owners api.Owners
}

func (s visits) Book(ctx context.Context, b api.Booking) (httpapi.Response[api.Visit], error) {
	if _, err := s.owners.GetPet(ctx, b.PetID); err != nil {
		return httpapi.Response[api.Visit]{}, err // api.ErrNoPet is passed on as it is
	}
	visit := api.Visit{Booking: b, BookedBy: auth.Caller(ctx).Subject}
	err := s.db.QueryRowContext(ctx, "INSERT INTO visits (pet_id, date, reason, booked_by) VALUES ($1, $2, $3, $4) RETURNING id",
		b.PetID, b.Date, b.Reason, visit.BookedBy).Scan(&visit.ID)
	return httpapi.Created(fmt.Sprint("/visits/", visit.ID), visit), err
}

func (s visits) Get(ctx context.Context, id int64) (api.Visit, error) {
	return database.One(ctx, s.db, fields, api.ErrNoVisit, selectVisits+" WHERE id = $1", id)
}

func (s visits) OfPets(ctx context.Context, pets []int64) ([]api.Visit, error) {
	if len(pets) == 0 {
		return nil, nil
	}
	marks, args := make([]string, len(pets)), make([]any, len(pets))
	for i, pet := range pets {
		marks[i], args[i] = fmt.Sprint("$", i+1), pet
	}
	return database.All(ctx, s.db, fields, selectVisits+" WHERE pet_id IN ("+strings.Join(marks, ", ")+") ORDER BY date, id", args...)
}

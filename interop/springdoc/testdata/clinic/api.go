// This file started from the OpenAPI document "Clinic". Edit it as you like, and then run virga gen.
//
// TODO(openapi): the context path /clinic is the prefix in //virga:client; remove it there in a service that sets server.servlet.context-path
// TODO(openapi): GET /scans/{name}.txt is left out: a path variable must fill a whole segment, unlike {name}.txt; call it with client.NewMethod

package clinic

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"time"

	"github.com/google/uuid"

	"github.com/virga/virga/httpapi"
)

//virga:client clinic /clinic
type OwnerAPI interface {
	// Lists the owners.
	//
	//virga:route GET /owners
	//virga:default size=5 sort=name,ASC
	List(ctx context.Context, pageable httpapi.Pageable) (httpapi.Page[Owner], error)

	// Response headers: Location.
	//
	//virga:route POST /owners 201
	Create(ctx context.Context, owner Owner) (httpapi.Response[Owner], error)

	//virga:route GET /owners/export
	//virga:header tenant=X-Tenant
	//virga:default limit=2
	//virga:validate limit max=10
	//virga:validate species required,dive,oneof=CAT DOG GUINEA_PIG
	//virga:produces text/csv
	Export(ctx context.Context, tenant string, limit int32, species []PetSpecies) (string, error)

	//virga:route GET /owners/search
	Search(ctx context.Context, query SearchQuery, pageable httpapi.Pageable) (httpapi.Page[Owner], error)

	// Parameters:
	//   - id: The owner's number.
	//
	//virga:route GET /owners/{id}
	//virga:validate id min=1
	//virga:errors 404
	Get(ctx context.Context, id int64) (Owner, error)

	// Deprecated: the service may remove it.
	//
	//virga:route DELETE /owners/{id}
	Delete(ctx context.Context, id int64) error
}

//virga:client clinic /clinic
type VisitAPI interface {
	//virga:route GET /owners/{segment}/visits
	//virga:query typ=type
	List(ctx context.Context, segment string, from httpapi.LocalDate, typ *string) ([]string, error)

	//virga:route GET /reminders
	Reminders(ctx context.Context) (iter.Seq2[Reminder, error], error)

	//virga:route POST /reminders
	//virga:form text
	Remind(ctx context.Context, text *string) (Reminder, error)

	// TODO(openapi): the document does not describe the events; if they are JSON, put their type in place of string
	//
	//virga:route GET /reminders/named
	NamedReminders(ctx context.Context) (iter.Seq2[httpapi.Event[string], error], error)

	//virga:route POST /scans
	Upload(ctx context.Context, caption string, file httpapi.File) (string, error)

	//virga:route GET /scans/{name}
	//virga:produces image/png
	Download(ctx context.Context, name string) (io.ReadCloser, error)

	//virga:route PUT /visits/{visitID}
	Replace(ctx context.Context, visitID uuid.UUID, visit Visit) (Visit, error)
}

// A customer of the clinic.
type Owner struct {
	ID    *int64  `json:"id,omitempty"`
	Name  string  `json:"name" validate:"required,min=1,max=30"`
	Email *string `json:"email,omitempty" validate:"omitzero,email"`
	// Digits only 📞
	Telephone  *string      `json:"telephone,omitempty" pattern:"\\d{3,10}"`
	Insured    *bool        `json:"insured" validate:"required"`
	Rating     *int32       `json:"rating,omitempty" validate:"omitempty,min=0,max=5"`
	Credit     *json.Number `json:"credit,omitempty" validate:"omitempty,min=0.01"`
	Pets       []Pet        `json:"pets,omitzero" validate:"omitempty,max=2"`
	ReferredBy *Owner       `json:"referredBy,omitempty"`
}

type Pet struct {
	Name    string             `json:"name" validate:"required,min=1"`
	Species PetSpecies         `json:"species" validate:"required,oneof=CAT DOG GUINEA_PIG"`
	Age     *int32             `json:"age,omitempty" validate:"omitempty,min=0"`
	Born    *httpapi.LocalDate `json:"born,omitempty"`
}

type PetSpecies string

// The values of PetSpecies.
const (
	PetSpeciesCat       PetSpecies = "CAT"
	PetSpeciesDog       PetSpecies = "DOG"
	PetSpeciesGuineaPig PetSpecies = "GUINEA_PIG"
)

// SearchQuery is the query of [OwnerAPI.Search].
type SearchQuery struct {
	Name    *string    `query:"name" validate:"omitempty,min=2"`
	Species PetSpecies `query:"species,omitempty" validate:"omitempty,oneof=CAT DOG GUINEA_PIG"`
	MinPets *int32     `query:"minPets" validate:"omitempty,min=1"`
	Insured *bool      `query:"insured"`
}

type Reminder struct {
	Text *string `json:"text,omitempty"`
}

type Visit struct {
	ID     *uuid.UUID                 `json:"id,omitempty"`
	Number *int64                     `json:"number,omitempty"`
	Paid   *bool                      `json:"paid,omitempty"`
	Weight *float64                   `json:"weight,omitempty"`
	Fee    *json.Number               `json:"fee,omitempty"`
	Note   *string                    `json:"note,omitempty"`
	Day    *httpapi.LocalDate         `json:"day,omitempty"`
	Opens  *string                    `json:"opens,omitempty"`
	Starts *time.Time                 `json:"starts,omitempty"`
	Booked *time.Time                 `json:"booked,omitempty"`
	Takes  *time.Duration             `json:"takes,omitempty"`
	Scan   []byte                     `json:"scan,omitzero"`
	Labels []string                   `json:"labels,omitzero"`
	Doses  map[string]int32           `json:"doses,omitzero"`
	Extra  map[string]json.RawMessage `json:"extra,omitzero"`
}

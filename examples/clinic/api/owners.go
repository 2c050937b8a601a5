// Package api is the clinic's contract: its routes, their types and their rules.
// "virga gen" writes the clients, the handlers and the OpenAPI documents from it.
package api

//go:generate virga gen

import (
	"context"
	"net/http"
	"time"

	"github.com/virga/virga/httpapi"
)

// The errors that callers can tell apart with errors.Is.
var (
	ErrNoOwner = httpapi.NewError(http.StatusNotFound, "no_owner", "there is no such owner")
	ErrNoPet   = httpapi.NewError(http.StatusNotFound, "no_pet", "there is no such pet")
	ErrNoVisit = httpapi.NewError(http.StatusNotFound, "no_visit", "there is no such visit")
)

// Owners keeps the clinic's customers and their pets.
//
//virga:client owners
//virga:role STAFF ADMIN
type Owners interface {
	// List returns one page of the owners whose last name starts with lastName.
	//
	//virga:route GET /owners
	//virga:default lastName=""
	//virga:sort lastName city
	List(ctx context.Context, lastName string, page httpapi.Pageable) (httpapi.Page[Owner], error)

	// Create registers an owner.
	//
	//virga:route POST /owners 201
	Create(ctx context.Context, contact Contact) (httpapi.Response[Owner], error)

	// Get returns an owner.
	//
	//virga:route GET /owners/{id}
	//virga:errors 404
	Get(ctx context.Context, id int64) (Owner, error)

	// Update replaces an owner's contact details.
	//
	//virga:route PUT /owners/{id}
	//virga:errors 404
	Update(ctx context.Context, id int64, contact Contact) (Owner, error)

	// Delete removes an owner and their pets.
	//
	//virga:route DELETE /owners/{id}
	//virga:role ADMIN
	//virga:errors 404
	Delete(ctx context.Context, id int64) error

	// AddPet registers a pet.
	//
	//virga:route POST /owners/{id}/pets 201
	//virga:errors 404
	AddPet(ctx context.Context, id int64, animal Animal) (httpapi.Response[Pet], error)

	// GetPet returns a pet.
	//
	//virga:route GET /pets/{id}
	//virga:errors 404
	GetPet(ctx context.Context, id int64) (Pet, error)

	// GetRecord returns an owner with their pets and the pets' visits.
	//
	//virga:route GET /owners/{id}/record
	//virga:errors 404
	GetRecord(ctx context.Context, id int64) (Record, error)
}

// A Contact says who an owner is.
type Contact struct {
	FirstName string `json:"firstName" validate:"notblank,max=30"`
	LastName  string `json:"lastName" validate:"notblank,max=30"`
	City      string `json:"city" validate:"max=80"`
	// Telephone has 6 to 15 digits, and may start with a plus sign.
	Telephone string `json:"telephone" validate:"required" pattern:"[+]?[0-9]{6,15}"`
}

// An Owner is a registered customer.
type Owner struct {
	ID int64 `json:"id"`
	Contact
}

// An Animal describes a pet.
type Animal struct {
	Name      string            `json:"name" validate:"notblank,max=30"`
	Type      string            `json:"type" validate:"oneof=bird cat dog hamster lizard snake"`
	BirthDate httpapi.LocalDate `json:"birthDate" validate:"required"`
}

// Validate checks what tags cannot. It runs once they have passed.
func (a Animal) Validate() error {
	if time.Time(a.BirthDate).After(time.Now().AddDate(0, 0, 1)) { // somewhere it is tomorrow already
		return httpapi.FieldErrors{{Field: "birthDate", Message: "must not be in the future"}}
	}
	return nil
}

// A Pet is a registered animal.
type Pet struct {
	ID int64 `json:"id"`
	Animal
}

// A Record is all that the clinic knows about an owner.
type Record struct {
	Owner  Owner   `json:"owner"`
	Pets   []Pet   `json:"pets"`
	Visits []Visit `json:"visits"`
	// VisitsUnavailable says that the visits could not be fetched, and are left out.
	VisitsUnavailable bool `json:"visitsUnavailable"`
}

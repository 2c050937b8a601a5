package api

import (
	"context"

	"github.com/virga/virga/httpapi"
)

// Visits keeps the pets' appointments.
//
//virga:client visits
//virga:role STAFF ADMIN
type Visits interface {
	// Book makes an appointment for a registered pet.
	//
	//virga:route POST /visits 201
	//virga:errors 404
	Book(ctx context.Context, booking Booking) (httpapi.Response[Visit], error)

	// Get returns a visit.
	//
	//virga:route GET /visits/{id}
	//virga:errors 404
	Get(ctx context.Context, id int64) (Visit, error)

	// OfPets returns the visits of some pets, by date.
	//
	//virga:route GET /visits
	//virga:query pets=petId
	//virga:validate pets max=1000
	OfPets(ctx context.Context, pets []int64) ([]Visit, error)
}

// A Booking asks for a visit.
type Booking struct {
	PetID  int64             `json:"petId" validate:"min=1"`
	Date   httpapi.LocalDate `json:"date" validate:"required"`
	Reason string            `json:"reason" validate:"max=200"`
}

// A Visit is a booked appointment.
type Visit struct {
	ID int64 `json:"id"`
	Booking
	// BookedBy is the subject of the token with which it was booked.
	BookedBy string `json:"bookedBy"`
}

// Package handler measures a generated handler beside those of Kratos and
// go-zero.
package handler

import (
	"context"
	"time"
)

//go:generate go run -C ../.. ./cmd/virga gen bench/handler

// A User is the body that every server sends.
type User struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
}

// An Owner is a body with validation rules. Each server reads its own tags.
type Owner struct {
	Name  string `json:"name" validate:"required,max=50" minLength:"1" maxLength:"50"`
	Email string `json:"email" validate:"required,email" format:"email"`
	Age   int    `json:"age" validate:"min=18,max=130" minimum:"18" maximum:"130"`
	Pets  []Pet  `json:"pets" validate:"max=1000,dive" maxItems:"1000"`
}

// A Pet belongs to an Owner.
type Pet struct {
	Name string `json:"name" validate:"required,max=30" minLength:"1" maxLength:"30"`
	Kind string `json:"kind" validate:"oneof=cat dog" enum:"cat,dog"`
}

// A Visit has the values that Java writes in several forms.
type Visit struct {
	ID     int64         `json:"id"`
	At     time.Time     `json:"at"`
	Length time.Duration `json:"length"`
}

// Users is the API that every server offers.
//
//virga:client users
type Users interface {
	//virga:route GET /get/{id}
	Get(ctx context.Context, id int64, lang string) (User, error)

	//virga:route POST /users
	Create(ctx context.Context, user User) (User, error)

	//virga:route POST /owners
	Register(ctx context.Context, owner Owner) (Owner, error)

	//virga:route POST /visits
	Count(ctx context.Context, visits []Visit) (int, error)
}

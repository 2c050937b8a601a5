// Package handler measures a generated handler beside those of Kratos and
// go-zero.
package handler

import "context"

//go:generate go run -C ../.. ./cmd/virga gen bench/handler

// A User is the body that every server sends.
type User struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
}

// Users is the API that every server offers.
//
//virga:client users
type Users interface {
	//virga:route GET /get/{id}
	Get(ctx context.Context, id int64, lang string) (User, error)

	//virga:route POST /users
	Create(ctx context.Context, user User) (User, error)
}

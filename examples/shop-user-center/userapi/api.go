// Package userapi is what shop-user-center offers, and all that a caller imports.
package userapi

import "context"

// In a module of your own, the command is "go tool virgagen".
//go:generate go run ../../../cmd/virga/virgagen

// Users looks customers up and records their orders.
//
//virga:client shop-user-center
type Users interface {
	//virga:route GET /get/{id}
	Get(ctx context.Context, id string) (User, error)

	//virga:route POST /orders/{number}
	Order(ctx context.Context, number int64) error
}

// A User is a customer of the shop.
type User struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
}

package business

import (
	"context"

	"github.com/virga/virga/examples/shop-user-center/userapi"
)

// In a module of your own, the command is "go tool virgagen".
//go:generate go run ../../../cmd/virga/virgagen

// Shop is what shop-business offers.
//
//virga:client shop-business /api/v1/business
type Shop interface {
	//virga:route GET /get/{id}
	Get(ctx context.Context, id string) (Account, error)

	//virga:route GET /coupons
	Coupons(ctx context.Context, total int) (Offer, error)

	//virga:route POST /orders/{number}
	Order(ctx context.Context, number int64) error
}

// An Account is a customer as the shop shows them.
type Account struct {
	ID   string       `json:"id"`
	User userapi.User `json:"user"`
	// Degraded means that User is a stand-in, because the user centre failed.
	Degraded bool `json:"degraded"`
}

// An Offer is the coupon recommended for a basket.
type Offer struct {
	Recommender string `json:"recommender"`
	PercentOff  int    `json:"percentOff"`
}

// Package business is the service shop-business.
package business

import (
	"context"
	"net/http"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/examples/shop-user-center/userapi"
	"github.com/virga/virga/examples/timeline"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/observe/otlp"
	"github.com/virga/virga/service"
)

// App describes the service.
func App() service.App {
	return service.App{
		Name:     "shop-business",
		Defaults: map[string]string{"server.port": "8001"},
		Modules:  []service.Module{otlp.Module()},
		Build:    build,
	}
}

func build(svc *service.Service) (http.Handler, error) {
	coupons, err := configcenter.Bind(svc.Config(), "shop.coupons", couponSettings{})
	if err != nil {
		return nil, err
	}
	users := userapi.NewUsersClient(svc.Client(), userapi.UsersFallback{
		Get: func(ctx context.Context, _ string, cause error) (userapi.User, error) {
			svc.Logger().WarnContext(ctx, "fallback", "cause", cause)
			return guest(), nil
		},
	})
	mux := http.NewServeMux()
	MountShop(mux, shop{users, coupons}, httpapi.WithMiddleware(timeline.Middleware(svc.Logger())))
	return mux, nil
}

type shop struct {
	users   userapi.Users
	coupons *configcenter.Live[couponSettings]
}

func (s shop) Get(ctx context.Context, id string) (Account, error) {
	user, err := s.users.Get(ctx, id) // a 4xx runs no fallback, and is passed on
	return Account{ID: id, User: user, Degraded: user == guest()}, err
}

// Order has no fallback: only the user centre can say that an order was taken.
func (s shop) Order(ctx context.Context, number int64) error { return s.users.Order(ctx, number) }

func guest() userapi.User { return userapi.User{Name: "guest"} }

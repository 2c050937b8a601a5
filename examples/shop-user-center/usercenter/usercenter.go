// Package usercenter is the service shop-user-center.
package usercenter

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"time"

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
		Name:     "shop-user-center",
		Defaults: map[string]string{"server.port": "8002"},
		Modules:  []service.Module{otlp.Module()},
		Build:    build,
	}
}

// settings are the keys under "shop".
type settings struct {
	Delay        time.Duration // how long a look-up takes
	IgnoreCancel bool          // go on when the caller has left, as a sleeping Java thread does
}

func build(svc *service.Service) (http.Handler, error) {
	live, err := configcenter.Bind(svc.Config(), "shop", settings{})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	userapi.MountUsers(mux, users{live, svc.Logger()}, httpapi.WithMiddleware(timeline.Middleware(svc.Logger())))
	return mux, nil
}

type users struct {
	settings *configcenter.Live[settings]
	log      *slog.Logger
}

// Order logs the order, where a real shop would store it. Sent twice, it is
// taken twice.
func (u users) Order(ctx context.Context, number int64) error {
	u.log.InfoContext(ctx, "order taken", "number", number)
	return nil
}

func (u users) Get(ctx context.Context, id string) (userapi.User, error) {
	number, err := strconv.ParseInt(id, 10, 64)
	if err != nil || number < 1 {
		return userapi.User{}, httpapi.NewError(http.StatusNotFound, "no_user", "no such user")
	}
	s := u.settings.Get() // always current
	if s.IgnoreCancel {
		ctx = context.WithoutCancel(ctx)
	}
	select {
	case <-time.After(s.Delay):
		return userapi.User{ID: number, Name: "customer " + id}, nil
	case <-ctx.Done(): // the caller's deadline arrived with the request
		return userapi.User{}, ctx.Err()
	}
}

package zuul_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/gateway/zuul"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A program would hand the app to service.Main, and have its routes in
// application.yml.
func ExampleApp() {
	app := zuul.App(func(_ *service.Service, opts *gateway.Options) error {
		opts.Fallbacks = map[string]gateway.Fallback{
			"*": func(x *gateway.Exchange, _ error) *gateway.Reply {
				return &gateway.Reply{Body: x.Route.Location + " will be back soon"}
			},
		}
		return nil
	})

	svc, err := app.New(context.Background(),
		service.WithArgs("--server.port=0", "--zuul.routes.orders=/buy/**"),
		service.WithEnviron(), service.WithLogOutput(io.Discard))
	if err != nil {
		log.Panic(err)
	}
	defer svc.Close()
	handler, err := app.Build(svc)
	if err != nil {
		log.Panic(err)
	}
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/buy/7", nil))
	fmt.Println(w.Body)
	// Output: orders will be back soon
}

func TestALocalRouteWithoutAHandlerStopsTheStart(t *testing.T) {
	err := zuul.App(nil).Run(t.Context(),
		service.WithArgs("--server.port=0", "--zuul.routes.login.url=forward:/login"), service.WithEnviron(), service.WithLogOutput(io.Discard))
	if !errors.Is(err, gateway.ErrNoLocalHandler) || !strings.Contains(err.Error(), "zuul.routes.login.url") {
		t.Errorf("got %v", err)
	}
}

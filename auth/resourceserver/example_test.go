package resourceserver_test

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/auth/resourceserver"
	"github.com/virga/virga/service"
)

func ExampleModule() {
	ctx, stop := context.WithCancel(context.Background())
	app := service.App{
		Name:    "ledger",
		Modules: []service.Module{resourceserver.Module()},
		Build: func(svc *service.Service) (http.Handler, error) {
			go func() { // a caller without a token, who then stops the service
				defer stop()
				if resp, err := http.Get(svc.URL() + "/me"); err == nil {
					defer resp.Body.Close()
					fmt.Println(resp.Status)
				}
			}()
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprint(w, auth.Caller(r.Context()).Subject)
			}), nil
		},
	}
	fmt.Println(app.Run(ctx, service.WithLogOutput(io.Discard), service.WithArgs("--server.port=0",
		"--spring.security.oauth2.resourceserver.jwt.issuer-uri=http://127.0.0.1:1")))
	// Output:
	// 401 Unauthorized
	// <nil>
}

package oauth2client_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/virga/virga/auth/oauth2client"
	"github.com/virga/virga/service"
)

func ExampleModule() {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token": "for-orders", "expires_in": 300}`)
	}))
	defer issuer.Close()
	ledger := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(r.Header.Get("Authorization"))
	}))
	defer ledger.Close()

	app := service.App{Name: "orders", Modules: []service.Module{oauth2client.Module()}}
	svc, err := app.New(context.Background(), service.WithLogOutput(io.Discard), service.WithArgs("--server.port=0",
		"--ledger.ribbon.listOfServers="+ledger.URL,
		"--virga.client.services.ledger.oauth2.registration=own",
		"--spring.security.oauth2.client.registration.own.authorization-grant-type=client_credentials",
		"--spring.security.oauth2.client.registration.own.client-id=orders",
		"--spring.security.oauth2.client.provider.own.token-uri="+issuer.URL))
	if err != nil {
		log.Print(err)
		return
	}
	defer svc.Close()

	resp, err := (&http.Client{Transport: svc.Client()}).Get("http://ledger/entries")
	if err != nil {
		log.Print(err)
		return
	}
	defer resp.Body.Close()
	// Output: Bearer for-orders
}

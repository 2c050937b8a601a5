package service_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/service"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	svc, err := service.New(ctx, "greeter", service.WithArgs("--server.port=0", "--greeter.word=hello"))
	if err != nil {
		log.Fatal(err)
	}
	word, err := configcenter.Bind(svc.Config(), "greeter.word", "hi")
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /greeting", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, word.Get()) })

	go func() { // a caller, who then stops the service as SIGTERM would
		defer stop()
		if resp, err := http.Get(svc.URL() + "/greeting"); err == nil {
			defer resp.Body.Close()
			body, _ := io.ReadAll(resp.Body)
			fmt.Println(string(body))
		}
	}()
	fmt.Println(svc.Run(ctx, mux))
	// Output:
	// hello
	// <nil>
}

func ExampleMain_help() {
	service.Main(service.App{Name: "ledger"}, service.WithArgs("--help"))
	// Output:
	// Usage: ledger [--key=value...]
	//
	// Runs the service until it is interrupted. Any key of application.yml may also be
	// given as a flag or as an environment variable:
	//
	//   --server.port=8081                SERVER_PORT=8081
	//   --spring.profiles.active=prod     SPRING_PROFILES_ACTIVE=prod
}

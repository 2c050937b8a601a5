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

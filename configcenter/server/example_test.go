package server_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/virga/virga/configcenter/server"
)

func Example() {
	srv, err := server.New(context.Background(), server.Settings{Folders: []string{"testdata"}}, server.Options{})
	if err != nil {
		panic(err)
	}
	defer srv.Close()
	site := httptest.NewServer(srv)
	defer site.Close()

	resp, err := http.Get(site.URL + "/shop-prod.properties")
	if err != nil {
		panic(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	fmt.Println(string(body))
	// Output:
	// shop.fee: 3
	// shop.banner: Delivery costs 3
}

package client_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/virga/virga/client"
)

// One of two instances is sick, and no caller notices.
func Example() {
	sick := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer sick.Close()
	well := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "in stock: ", r.URL.Path)
	}))
	defer well.Close()

	c, err := client.New(client.Settings{Services: map[string]client.Service{
		"stock": {Servers: []string{sick.URL, well.URL}},
	}}, client.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()
	hc := &http.Client{Transport: c}

	for range 2 {
		resp, err := hc.Get("http://stock/items/7")
		if err != nil {
			log.Panic(err)
		}
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		fmt.Println(resp.StatusCode, string(body))
	}
	// Output:
	// 200 in stock: /items/7
	// 200 in stock: /items/7
}

package client_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/virga/virga/client"
)

func ExampleMethod() {
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"name":"Ada"}`)
	}))
	defer srv.Close()
	c, err := client.New(client.Settings{Services: map[string]client.Service{
		"users": {Servers: []string{srv.URL}},
	}}, client.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer c.Close()

	type User struct{ Name string }
	get := client.NewMethod[string, User](client.NewAPI(c, "Users", "users"), "Get", "GET /get/{id}",
		func(r *client.Request, id string) { r.Path("id", id) })
	get.Fallback = func(context.Context, string, error) (User, error) { return User{Name: "guest"}, nil }

	fmt.Println(get.Call(context.Background(), "11"))
	srv.Close()
	fmt.Println(get.Call(context.Background(), "11"))
	// Output:
	// {Ada} <nil>
	// {guest} <nil>
}

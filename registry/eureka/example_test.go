package eureka_test

import (
	"context"
	"fmt"
	"net/http/httptest"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka"
	"github.com/virga/virga/registry/eureka/server"
)

func Example() {
	ctx := context.Background()
	handler, err := server.New(server.Settings{}, server.Options{})
	if err != nil {
		panic(err)
	}
	web := httptest.NewServer(handler)
	defer web.Close()
	defer handler.Close()

	client, err := eureka.New(eureka.Settings{URLs: []string{web.URL + "/eureka/"}}, eureka.Options{})
	if err != nil {
		panic(err)
	}
	defer client.Close()

	// A provider stays registered until it closes its registration.
	ledger := registry.Instance{ID: "ledger-1", Service: "ledger", Host: "127.0.0.1", Port: 8081, Zone: "north"}
	registration := registry.Announce(client, ledger, registry.RegistrationOptions{})
	defer registration.Close(ctx)
	if err := registration.Wait(ctx); err != nil {
		panic(err)
	}

	// A caller finds it by name.
	cache := registry.NewCache(client, registry.CacheOptions{})
	defer cache.Close()
	instances, err := cache.Instances(ctx, "ledger")
	if err != nil {
		panic(err)
	}
	fmt.Println(instances[0].URL(), instances[0].Zone, instances[0].Status)
	// Output: http://127.0.0.1:8081 north UP
}

package consul_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/consul"
)

// This example needs an agent, such as the one that "consul agent -dev" starts.
func Example() {
	ctx := context.Background()
	settings := consul.Settings{Check: consul.Check{TTL: 30 * time.Second}}
	client, err := consul.New(settings)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	me := registry.Instance{ID: "ledger-8001", Service: "ledger", Host: "127.0.0.1", Port: 8001}
	registration := registry.Announce(client, me, registry.RegistrationOptions{RenewInterval: settings.RenewInterval()})
	defer registration.Close(ctx)

	cache := registry.NewCache(client, registry.CacheOptions{})
	defer cache.Close()
	fmt.Println(cache.Instances(ctx, "billing"))
}

func ExampleName() {
	fmt.Println(consul.Name("Shop_user.center:8001"))
	// Output: Shop-user-center-8001
}

package registry_test

import (
	"context"
	"fmt"
	"log"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
)

func Example() {
	ctx := context.Background()
	driver := static.New() // or the eureka or consul driver

	self := registry.Announce(driver, registry.Instance{
		ID: "ledger-1", Service: "ledger", Host: "127.0.0.1", Port: 8080,
	}, registry.RegistrationOptions{})
	defer func() { _ = self.Close(ctx) }()
	if err := self.Wait(ctx); err != nil {
		log.Print("not registered yet: ", err)
	}

	cache := registry.NewCache(driver, registry.CacheOptions{})
	defer cache.Close()
	instances, err := cache.Instances(ctx, "ledger")
	fmt.Println(instances[0].URL(), instances[0].Status, err)
	// Output: http://127.0.0.1:8080 UP <nil>
}

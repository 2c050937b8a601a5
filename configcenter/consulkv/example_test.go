package consulkv_test

import (
	"context"
	"fmt"
	"log"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/consulkv"
)

// This example needs an agent, such as the one that "consul agent -dev" starts.
// "consul kv put config/shop/coupons/limit 5" then changes the value.
func Example() {
	source, err := consulkv.New(consulkv.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	defer source.Close()

	config, err := configcenter.Load(context.Background(), configcenter.Options{
		Name: "shop",
		Sources: func(*configcenter.Snapshot) ([]configcenter.Source, error) {
			return []configcenter.Source{source}, nil
		},
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer config.Close()

	if limit, err := configcenter.Bind(config, "coupons.limit", 3); err == nil {
		fmt.Println(limit.Get())
	}
}

// A source dials nothing until it is read, and an optional one lets the
// application start without it.
func ExampleNew() {
	source, err := consulkv.New(consulkv.Settings{Format: consulkv.YAML, Prefixes: []string{"shop/config"}, Optional: true})
	if err != nil {
		log.Fatal(err)
	}
	defer source.Close()
	fmt.Println(source.Optional())
	// Output: true
}

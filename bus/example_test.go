package bus_test

import (
	"context"
	"fmt"
	"log"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/server"
)

func Example() {
	srv, err := server.Start(server.Settings{}, server.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close()

	b, err := bus.Connect(bus.Settings{URLs: []string{srv.URL()}, ID: "ledger:8080:a1"}, bus.Options{
		Refresh: func(context.Context) (string, error) { return "v2", nil },
	})
	if err != nil {
		panic(err)
	}
	defer b.Close()

	report, err := b.Collect(context.Background(), "ledger", bus.Expect{Instances: 1})
	if err != nil {
		panic(err)
	}
	for _, ack := range report.Acks {
		fmt.Println(ack.Origin, "holds", ack.Version)
	}
	// Output: ledger:8080:a1 holds v2
}

func ExampleTopic() {
	srv, err := server.Start(server.Settings{}, server.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close()
	b, err := bus.Connect(bus.Settings{URLs: []string{srv.URL()}, ID: bus.NewID("cart", 8080)}, bus.Options{})
	if err != nil {
		panic(err)
	}
	defer b.Close()

	type PriceChanged struct {
		SKU   string `json:"sku"`
		Cents int    `json:"cents"`
	}
	prices := bus.NewTopic[PriceChanged](b, "PriceChangedEvent")

	got := make(chan PriceChanged, 1)
	stop, err := prices.Subscribe(func(_ context.Context, _ bus.Event, p PriceChanged) { got <- p })
	if err != nil {
		panic(err)
	}
	defer stop()

	if err := prices.Publish(context.Background(), "cart", PriceChanged{"tea", 450}); err != nil {
		panic(err)
	}
	fmt.Println(<-got)
	// Output: {tea 450}
}

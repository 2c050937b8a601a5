package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/kafka"
	"github.com/virga/virga/service"
)

// The service joins the bus when it is run with --spring.kafka.bootstrap-servers=kafka:9092.
func ExampleModule() {
	service.Main(service.App{
		Name:    "ledger",
		Modules: []service.Module{kafka.Module()},
		Build:   func(*service.Service) (http.Handler, error) { return http.NewServeMux(), nil },
	})
}

// Nothing listens at this address, so the bus keeps the event and keeps trying.
func ExampleNew() {
	transport := kafka.New(kafka.Settings{Brokers: []string{"127.0.0.1:1"}})
	b, err := bus.Connect(bus.Settings{ID: bus.NewID("deployer", 0)}, bus.Options{Transport: transport})
	if err != nil {
		log.Fatal(err)
	}
	defer b.Close()
	err = b.Refresh(context.Background(), "ledger")
	fmt.Println(errors.Is(err, bus.ErrDisconnected))
	// Output: true
}

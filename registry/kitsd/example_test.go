package kitsd_test

import (
	"context"
	"fmt"
	"io"
	"log"

	"github.com/go-kit/kit/endpoint"
	"github.com/go-kit/kit/sd"

	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/kitsd"
	"github.com/virga/virga/registry/static"
)

func ExampleNewBalancer() {
	ctx := context.Background()
	driver := static.New(registry.Instance{Service: "ledger", Host: "127.0.0.1", Port: 8001})
	cache := registry.NewCache(driver, registry.CacheOptions{})
	defer cache.Close()

	factory := func(addr string) (endpoint.Endpoint, io.Closer, error) {
		return func(context.Context, any) (any, error) { return "hello from " + addr, nil }, nil, nil
	}
	balancer, err := kitsd.NewBalancer(ctx, cache, "ledger", factory, lb.Settings{}, lb.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer balancer.Close()

	if call, err := balancer.Endpoint(); err == nil {
		fmt.Println(call(ctx, nil))
	}
	// Output: hello from 127.0.0.1:8001 <nil>
}

func ExampleNewWatcher() {
	watcher := kitsd.NewWatcher(func(string) (sd.Instancer, error) {
		return sd.FixedInstancer{"127.0.0.1:8001"}, nil // or one of etcd, ZooKeeper or DNS
	})
	defer watcher.Close()
	cache := registry.NewCache(watcher, registry.CacheOptions{})
	defer cache.Close()

	instances, err := cache.Instances(context.Background(), "ledger")
	fmt.Println(instances[0].URL(), err)
	// Output: http://127.0.0.1:8001 <nil>
}

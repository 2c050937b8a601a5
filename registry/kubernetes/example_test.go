package kubernetes_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/kubernetes"
	"github.com/virga/virga/service"
)

// The module is idle until its keys are set. Then it needs a cluster.
func ExampleModule() {
	app := service.App{
		Name:    "orders",
		Modules: []service.Module{kubernetes.Module()},
		Build:   func(*service.Service) (http.Handler, error) { return http.NotFoundHandler(), nil },
	}
	_, err := app.New(context.Background(), service.WithEnviron(),
		service.WithArgs("--server.port=0", "--spring.cloud.kubernetes.discovery.enabled=true"))
	fmt.Println(err)
	// Output: module kubernetes: this process is not in a pod, and KUBECONFIG is not set; set it, or spring.cloud.kubernetes.discovery.enabled=false
}

func ExampleNew() {
	cluster, err := kubernetes.New(kubernetes.Settings{Cluster: kubernetes.Cluster{Environ: os.Environ()}})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	cache := registry.NewCache(cluster, registry.CacheOptions{})
	defer cache.Close()

	instances, err := cache.Instances(context.Background(), "orders")
	fmt.Println(instances, err)
}

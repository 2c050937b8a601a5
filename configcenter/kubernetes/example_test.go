package kubernetes_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/kubernetes"
)

// This reads the ConfigMap shop and the Secret database, and follows their changes.
func Example() {
	source, err := kubernetes.New(kubernetes.Settings{
		Cluster:    kubernetes.Cluster{Environ: os.Environ()},
		ConfigMaps: []kubernetes.Selector{{Name: "shop"}},
		Secrets:    []kubernetes.Selector{{Name: "database", Prefix: "db"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer source.Close()
	config, err := configcenter.Load(context.Background(), configcenter.Options{
		Name:    "shop",
		Sources: func(*configcenter.Snapshot) ([]configcenter.Source, error) { return []configcenter.Source{source}, nil },
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer config.Close()
	fmt.Println(config.Snapshot().Lookup("db.password"))
}

func ExampleSettings_Validate() {
	fmt.Println(kubernetes.Settings{ConfigMaps: []kubernetes.Selector{{Namespace: "Shop"}}}.Validate())
	// Output: kubernetes: "Shop" cannot name a namespace
}

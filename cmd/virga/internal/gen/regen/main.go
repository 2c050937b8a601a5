// Command regen is "virga gen" for the shop. The virga program links the shop, so
// it does not build while the shop's generated code is stale.
package main

import (
	"context"
	"log"

	"github.com/virga/virga/cmd/virga/internal/gen"
)

func main() {
	log.SetFlags(0)
	files, err := gen.Plan(context.Background(), ".")
	if err != nil {
		log.Fatal(err)
	}
	for _, file := range files {
		if err := file.Write(); err != nil {
			log.Fatal(err)
		}
	}
}

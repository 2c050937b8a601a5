// Command virgagen is "virga gen" as a program of its own. A service lists it as
// a tool in go.mod, which costs far fewer dependencies than the virga command.
//
// Usage:
//
//	go tool virgagen [--check] [DIR...]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/virga/virga/cmd/virga/internal/gen"
)

func main() {
	check := flag.Bool("check", false, gen.CheckUsage)
	flag.Parse()
	ok, err := gen.Run(context.Background(), flag.Args(), *check, os.Stdout, os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, "virgagen:", err)
	}
	if !ok {
		os.Exit(1)
	}
}

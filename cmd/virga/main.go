// Command virga runs the kit's servers, tools and demo. See "virga help".
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/virga/virga/cmd/virga/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

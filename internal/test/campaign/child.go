//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"strings"
	"syscall"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/examples/shop-business/business"
	"github.com/virga/virga/examples/shop-user-center/usercenter"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/service"
)

// childArg, with a part after it, makes this program one of the fleet.
const childArg = "child"

// A child prints its usage or its stacks on these signals. Unlike a scrape of its
// metrics, a signal opens no socket, starts no goroutine and works for the bus, which
// has no HTTP server.
const (
	printUsage  = syscall.SIGUSR1
	printStacks = syscall.SIGUSR2
)

// runIfChild does not return if the arguments ask for a child.
func runIfChild() {
	if len(os.Args) < 3 || os.Args[1] != childArg {
		return
	}
	asked := make(chan os.Signal, 2)
	signal.Notify(asked, printUsage, printStacks)
	go answer(asked)

	name, keys := part(os.Args[2]), os.Args[3:]
	if name != bus {
		service.Main(map[part]service.App{
			gateway: servers.Gateway(), shop: extend(business.App(), mountShop), users: extend(usercenter.App(), mountUsers),
			registry: servers.Registry(), config: servers.Config(),
		}[name], service.WithArgs(keys...))
	} else if err := serveBus(keys); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serveBus(keys []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	snapshot, err := configcenter.Read(ctx, configcenter.Options{Args: keys, Offline: true})
	if err != nil {
		return err
	}
	server, err := servers.StartBus(snapshot, os.Stderr)
	if err != nil {
		return err
	}
	defer server.Close()
	<-ctx.Done()
	return nil
}

func answer(asked <-chan os.Signal) {
	for sig := range asked {
		if sig == printStacks {
			_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 1)
			continue
		}
		_ = json.NewEncoder(os.Stderr).Encode(map[string]any{"msg": usageMessage, "usage": measure()})
	}
}

func measure() usage {
	runtime.GC()
	runtime.GC() // the second empties each sync.Pool
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	u := usage{Goroutines: runtime.NumGoroutine(), HeapKiB: int(memory.HeapAlloc >> 10)}
	files, _ := os.ReadDir("/proc/self/fd")
	for _, file := range files {
		if target, _ := os.Readlink("/proc/self/fd/" + file.Name()); strings.HasPrefix(target, "socket:") {
			u.Sockets++
		}
	}
	return u
}

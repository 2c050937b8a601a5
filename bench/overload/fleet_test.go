package overload

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/gateway/zuul"
	"github.com/virga/virga/service"
)

// BenchmarkOverloadedFleet posts three times their capacity to three instances
// behind a gateway on default settings, so that its balancer, retries and
// breaker all have their say.
func BenchmarkOverloadedFleet(b *testing.B) {
	const instances = 3
	for _, shed := range []bool{true, false} {
		b.Run(fmt.Sprint("shed=", shed), func(b *testing.B) {
			for b.Loop() {
				var servers []string
				for range instances {
					servers = append(servers, start(b, shed).url)
				}
				c := newCaller(b, servers[0]+"/small-pool", styles[0], time.Minute)
				took := c.closedLoop(poolSize, time.Second)
				capacity := instances * float64(c.good.Load()) / took.Seconds()

				c = newCaller(b, gateway(b, shed, servers)+"/orders/small-pool", style{header: true, body: true}, timeout)
				c.openLoop(3*capacity, settling)
				early := c.good.Load()
				c.openLoop(3*capacity, measured)
				all := c.good.Load()
				c.calls.Wait()
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(capacity, "capacity/s")
				b.ReportMetric(100*float64(all-early)/capacity/measured.Seconds(), "steady-%")
				b.ReportMetric(100*float64(all)/capacity/(settling+measured).Seconds(), "whole-%")
			}
		})
	}
}

// gateway runs one until the benchmark ends, and returns its URL.
func gateway(b *testing.B, shed bool, servers []string) string {
	app := zuul.App(nil)
	svc, err := app.New(b.Context(), service.WithEnviron(), service.WithLogOutput(io.Discard), service.WithArgs(
		"--server.port=0", fmt.Sprint("--virga.shed.enabled=", shed),
		"--zuul.routes.orders=/orders/**", "--orders.ribbon.listOfServers="+strings.Join(servers, ",")))
	if err != nil {
		b.Fatal(err)
	}
	handler, err := app.Build(svc)
	if err != nil {
		svc.Close()
		b.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(b.Context()))
	ended := make(chan error)
	go func() { ended <- svc.Run(ctx, handler) }()
	b.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			b.Error(err)
		}
	})
	return svc.URL()
}

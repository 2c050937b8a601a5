// Package scrape_test measures a gateway whose every route has been used: what a
// Prometheus scrape costs it, and what it holds and spends when idle.
package scrape_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/internal/platform/proc"
	"github.com/virga/virga/internal/test/testkit"
)

func get(b *testing.B, url string) []byte {
	resp, err := http.Get(url) //nolint:noctx // the benchmark's own timeout bounds it
	if err != nil {
		b.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		b.Fatalf("%s: %s, %v", url, resp.Status, err)
	}
	return body
}

// eachGateway gives each route a service, and so a command, of its own.
func eachGateway(b *testing.B, measure func(b *testing.B, gateway *proc.Process)) {
	virga := testkit.BuildVirga(b)
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer upstream.Close()
	for _, routes := range []int{10, 100, 1000} {
		b.Run(fmt.Sprint("routes=", routes), func(b *testing.B) {
			var text strings.Builder
			for i := range routes {
				fmt.Fprintf(&text, "zuul.routes.shop%d=/shop%[1]d/**\nshop%[1]d.ribbon.listOfServers=%s\n", i, upstream.Listener.Addr())
			}
			cmd := exec.Command(virga, "gateway", proc.JSONLog, "--server.port=0")
			cmd.Dir = filepath.Dir(rig.File(b, "application.properties", text.String()))
			gateway, err := proc.Start(b.Context(), "gateway", cmd, nil)
			if err != nil {
				b.Fatal(err)
			}
			defer gateway.Kill()
			for i := range routes {
				get(b, fmt.Sprintf("http://%s/shop%d/", gateway.Addr, i))
			}
			measure(b, gateway)
		})
	}
}

func BenchmarkScrape(b *testing.B) {
	eachGateway(b, func(b *testing.B, gateway *proc.Process) {
		var page []byte
		for b.Loop() {
			page = get(b, "http://"+gateway.Addr+"/actuator/prometheus")
		}
		if !bytes.Contains(page, []byte(`command="shop7"`)) {
			b.Fatal("the metrics lack a route's command")
		}
		b.ReportMetric(float64(bytes.Count(page, []byte("\n"))-bytes.Count(page, []byte("\n#"))-1), "series")
		rig.ReportMemory(b, gateway.Pid())
	})
}

// BenchmarkIdle takes a second for each iteration.
func BenchmarkIdle(b *testing.B) {
	eachGateway(b, func(b *testing.B, gateway *proc.Process) {
		before := rig.CPUTime(b, gateway.Pid())
		for b.Loop() {
			time.Sleep(time.Second)
		}
		b.ReportMetric(100*float64(rig.CPUTime(b, gateway.Pid())-before)/float64(b.Elapsed()), "%core")
		var size, resident int
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", gateway.Pid()))
		if err == nil {
			_, err = fmt.Sscan(string(text), &size, &resident)
		}
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(resident*os.Getpagesize())/(1<<20), "rss-MiB")
	})
}

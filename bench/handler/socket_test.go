package handler

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/service"
)

func TestMain(m *testing.M) {
	rig.Main(m, map[string]func([]string) error{
		"virga": runService, "kratos": listen(kratosServer), "go-zero": listen(goZeroServer), "net-http": listen(floorServer),
	})
}

// runService serves the generated handler in a service with its defaults, which
// unlike the peers here keeps metrics.
func runService(args []string) error {
	_, port, _ := net.SplitHostPort(args[0])
	app := service.App{Name: "users", Build: func(*service.Service) (http.Handler, error) { return virgaServer() }}
	service.Main(app, service.WithEnviron(), service.WithArgs("--server.port="+port))
	return nil
}

func listen(server func() (http.Handler, error)) func([]string) error {
	return func(args []string) error {
		h, err := server()
		if err != nil {
			return err
		}
		return http.ListenAndServe(args[0], h) //nolint:gosec // without timeouts, as Kratos's own server
	}
}

// floorServer answers with a constant: what is left is net/http's server and the
// kernel, which no framework on them can go below.
func floorServer() (http.Handler, error) {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header()["Content-Type"] = []string{"application/json"}
		_, _ = io.WriteString(w, rig.User)
	}), nil
}

// BenchmarkSocket reports the CPU time of a server process for each request that
// comes over one of 64 connections.
func BenchmarkSocket(b *testing.B) {
	for _, call := range []struct{ name, method, target, body string }{
		{"get", http.MethodGet, "/get/11?lang=Ada", ""},
		{"post", http.MethodPost, "/users", rig.User},
	} {
		for _, server := range []string{"virga", "kratos", "go-zero", "net-http"} {
			b.Run(call.name+"/"+server, func(b *testing.B) {
				addr := rig.FreeAddr(b)
				pid := rig.Start(b, rig.Child(b, server, addr), "http://"+addr+"/get/11?lang=en")
				req, err := http.NewRequestWithContext(b.Context(), call.method, "http://"+addr+call.target, strings.NewReader(call.body))
				if err != nil {
					b.Fatal(err)
				}
				req.Header.Set(httpapi.TimeoutHeader, "5000")
				if call.body != "" {
					req.Header.Set("Content-Type", "application/json")
				}
				rig.Measure(b, pid, rig.Connections(b, 64, req, rig.User))
			})
		}
	}
}

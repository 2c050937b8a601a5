package handler

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/service"
)

func TestMain(m *testing.M) {
	rig.Main(m, map[string]func([]string) error{
		"virga": runService, "kratos": listen(kratosServer), "go-zero": listen(goZeroServer), "huma": listen(humaServer),
		"net-http": listen(floorServer),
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

func owner(pets int) string {
	list := strings.Repeat(`,{"name":"Leo","kind":"cat"}`, pets)[1:]
	return `{"name":"George Franklin","email":"george@example.com","age":44,"pets":[` + list + `]}`
}

func TestEachValidatingServerRefusesABrokenRule(t *testing.T) {
	for name, server := range map[string]func() (http.Handler, error){"virga": virgaServer, "go-zero": goZeroServer, "huma": humaServer} {
		h, err := server()
		if err != nil {
			t.Fatal(err)
		}
		for body, wantClass := range map[string]int{owner(2): 2, strings.Replace(owner(2), "cat", "rat", 1): 4, strings.Replace(owner(2), "@", "", 1): 4} {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/owners", strings.NewReader(body))
			r.Header.Set("Content-Type", "application/json")
			h.ServeHTTP(w, r)
			if w.Code/100 != wantClass {
				t.Errorf("%s answered %d to %s", name, w.Code, body)
			}
		}
	}
}

// BenchmarkSocket reports the CPU time of a server process for each request that
// comes over one of 64 connections.
func BenchmarkSocket(b *testing.B) {
	plain, validating := []string{"virga", "kratos", "go-zero", "net-http"}, []string{"virga", "go-zero", "huma"}
	for _, call := range []struct {
		name, method, target, body, want string
		servers                          []string
	}{
		{"get", http.MethodGet, "/get/11?lang=Ada", "", rig.User, plain},
		{"post", http.MethodPost, "/users", rig.User, rig.User, plain},
		{"validated", http.MethodPost, "/owners", owner(2), owner(2), validating},
		{"validated50", http.MethodPost, "/owners", owner(50), owner(50), validating},
	} {
		for _, server := range call.servers {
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
				rig.Measure(b, pid, rig.Connections(b, 64, req, call.want))
			})
		}
	}
}

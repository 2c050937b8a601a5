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
	"github.com/virga/virga/internal/test/testkit"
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
	service.Main(app, service.WithEnviron(), service.WithArgs(append(args[1:], "--server.port="+port)...))
	return nil
}

func listen(server func() (http.Handler, error)) func([]string) error {
	return func(args []string) error {
		h, err := server()
		if err != nil {
			return err
		}
		if len(args) > 1 { // the keys of virga's certificate
			_, certificate, _ := strings.Cut(args[1], "=")
			_, key, _ := strings.Cut(args[2], "=")
			return http.ListenAndServeTLS(args[0], certificate, key, h) //nolint:gosec // as below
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

func TestEachValidatingServerRefusesABrokenRule(t *testing.T) {
	for name, server := range map[string]func() (http.Handler, error){"virga": virgaServer, "go-zero": goZeroServer, "huma": humaServer} {
		h, err := server()
		if err != nil {
			t.Fatal(err)
		}
		for body, wantClass := range map[string]int{OwnerJSON(2): 2, strings.Replace(OwnerJSON(2), "cat", "rat", 1): 4, strings.Replace(OwnerJSON(2), "@", "", 1): 4} {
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
		{"get over TLS", http.MethodGet, "/get/11?lang=Ada", "", rig.User, plain},
		{"post", http.MethodPost, "/users", rig.User, rig.User, plain},
		{"validated", http.MethodPost, "/owners", OwnerJSON(2), OwnerJSON(2), validating},
		{"validated50", http.MethodPost, "/owners", OwnerJSON(50), OwnerJSON(50), validating},
		{"validated500", http.MethodPost, "/owners", OwnerJSON(500), OwnerJSON(500), validating},
	} {
		for _, server := range call.servers {
			b.Run(call.name+"/"+server, func(b *testing.B) {
				addr := testkit.FreeAddr(b)
				base, args := "http://"+addr, []string{addr}
				if strings.HasSuffix(call.name, "TLS") {
					base, args = "https://"+addr, append(args, rig.NewCertificate(b).ServerKeys()...)
				}
				pid := rig.Start(b, rig.Child(b, server, args...), base+"/get/11?lang=en")
				req := rig.Request(b, call.method, base+call.target, call.body, httpapi.TimeoutHeader, "5000")
				rig.Measure(b, pid, rig.Connections(b, 64, call.want, req))
			})
		}
	}
}

package server_test

import (
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/virga/virga/bus/server"
	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func Example() {
	srv, err := server.Start(server.Settings{}, server.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer srv.Close()
	fmt.Println(strings.HasPrefix(srv.URL(), "nats://127.0.0.1:"))
	// Output: true
}

func TestPortInUse(t *testing.T) {
	port := testkit.Listen(t).Addr().(*net.TCPAddr).Port
	for _, s := range []server.Settings{{Port: port}, {ClusterPort: port}} {
		if _, err := server.Start(s, server.Options{}); !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(err.Error(), fmt.Sprint(port)) {
			t.Errorf("%+v: %v, want an error naming the port", s, err)
		}
	}
}

func TestValidate(t *testing.T) {
	for want, s := range map[string]server.Settings{
		"needs credentials": {Host: "0.0.0.0"},
		"both a user name":  {Password: "x"},
		"cluster port":      {Peers: []string{"127.0.0.1:6222"}},
		"peer 1":            {ClusterPort: 6222, Peers: []string{"nats://127.0.0.1:6222"}},
		"CA file":           {VerifyClients: true},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, s := range []server.Settings{{Host: "::1"}, {Host: "0.0.0.0", Anonymous: true}, {Host: "0.0.0.0", Username: "u", Password: "p"}} {
		if err := s.Validate(); err != nil {
			t.Errorf("%+v: %v", s, err)
		}
	}
}

func TestAPasswordIsNoReasonForAWarning(t *testing.T) {
	var out strings.Builder
	srv, err := server.Start(server.Settings{Username: "bus", Password: "s3cret"}, server.Options{Logger: slog.New(slog.NewTextHandler(&out, nil))})
	if err != nil {
		t.Fatal(err)
	}
	if srv.Close(); out.Len() > 0 {
		t.Errorf("logged %s", &out)
	}
}

package bus_test

import (
	"log/slog"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/bus/server"
	"github.com/virga/virga/internal/test/testkit"
)

// selfSigned writes a file that serves as certificate, key and authority.
func selfSigned(t *testing.T) string {
	file := filepath.Join(t.TempDir(), "bus.pem")
	testkit.WriteIdentity(t, file, "bus")
	return file
}

func TestReplacedTLSFilesNeedNoRestart(t *testing.T) {
	t.Parallel()
	pem := selfSigned(t)
	s := server.Settings{ClusterPort: -1, CertFile: pem, KeyFile: pem, CAFile: pem, VerifyClients: true}
	dialled := serve(t, s)
	s.Peers = []string{dialled.ClusterAddr()}
	dialling := serve(t, s)
	testkit.Eventually(t, "the nodes to meet", func() bool { return dialling.Stats().Peers == 1 })
	b, err := bus.Connect(bus.Settings{URLs: []string{dialled.URL()}, CAFile: pem, CertFile: pem, KeyFile: pem}, bus.Options{})
	must(t, err)
	defer b.Close()

	// The node that comes back has only the new files, and dials nobody.
	testkit.WriteIdentity(t, pem, "renewed")
	s.Peers, s.Port, s.ClusterPort = nil, portOf(t, dialled.URL()), portOf(t, dialled.ClusterAddr())
	dialled.Close()
	dialled = serve(t, s)
	testkit.Eventually(t, "the node and the client to connect again", func() bool { return dialled.Stats().Peers == 1 && b.Refresh(t.Context(), "") == nil })

	fresh, err := bus.Connect(bus.Settings{URLs: []string{dialling.URL()}, CAFile: pem, CertFile: pem, KeyFile: pem}, bus.Options{})
	must(t, err)
	defer fresh.Close()
	must(t, fresh.Refresh(t.Context(), ""))
}

func portOf(t *testing.T, address string) int {
	port, err := strconv.Atoi(address[strings.LastIndexByte(address, ':')+1:])
	must(t, err)
	return port
}

func TestCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	pem := selfSigned(t)
	s := server.Settings{
		Username: "bus", Password: "s3cret", ClusterPort: -1,
		CertFile: pem, KeyFile: pem, CAFile: pem, VerifyClients: true,
	}
	first := serve(t, s)
	s.Peers = []string{first.ClusterAddr()}
	serve(t, s)
	testkit.Eventually(t, "the nodes to meet over TLS", func() bool { return first.Stats().Peers == 1 })

	for want, change := range map[string]func(*bus.Settings){
		"":              func(*bus.Settings) {},
		"authorization": func(s *bus.Settings) { s.Password = "s3cret-typo" },
		"authority":     func(s *bus.Settings) { s.CAFile = selfSigned(t) },
		"no such file":  func(s *bus.Settings) { s.CAFile += ".absent" },
		"not connected": func(s *bus.Settings) { s.CertFile, s.KeyFile = "", "" },
	} {
		s := bus.Settings{URLs: []string{first.URL()}, Username: "bus", Password: "s3cret", CAFile: pem, CertFile: pem, KeyFile: pem}
		change(&s)
		b, err := bus.Connect(s, bus.Options{})
		if err == nil {
			if want != "" && want != "not connected" {
				t.Errorf("Connect succeeded, want %q", want)
			}
			err = b.Refresh(t.Context(), "")
			b.Close()
		}
		if (err == nil) != (want == "") ||
			err != nil && (!strings.Contains(strings.ToLower(err.Error()), want) || strings.Contains(err.Error(), "s3cret")) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestInvalidSettings(t *testing.T) {
	urls := []string{"127.0.0.1:4222"}
	for want, s := range map[string]bus.Settings{
		"no server":   {},
		"server URL":  {URLs: []string{"amqp://user:s3cret@127.0.0.1"}},
		"of the form": {URLs: append(urls, "nats://user:s3cret%@127.0.0.1")},
		"wildcard":    {URLs: urls, Subject: "bus.>"},
		"user name":   {URLs: urls, Password: "s3cret"},
		"certificate": {URLs: urls, CertFile: "a.pem"},
	} {
		if err := s.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRefusedCredentialsAreOneErrorAndNoNoise(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	url := serve(t, server.Settings{Username: "bus", Password: "s3cret"}).URL()
	_, err := bus.Connect(bus.Settings{URLs: []string{url}, Username: "bus", Password: "typo"}, bus.Options{Logger: logger})
	if err == nil || !strings.Contains(err.Error(), "credentials are missing or wrong") || log.Len() > 0 {
		t.Errorf("got %v, and logged %q", err, &log)
	}
}

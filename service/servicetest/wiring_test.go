package servicetest_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service/servicetest"
)

func TestFilesForProductionLeadNowhereElse(t *testing.T) {
	t.Parallel()
	var strayed atomic.Int32
	elsewhere := testkit.Listen(t)
	go func() {
		for conn, err := elsewhere.Accept(); err == nil; conn, err = elsewhere.Accept() {
			strayed.Add(1)
			conn.Close()
		}
	}()
	_, port, _ := strings.Cut(elsewhere.Addr().String(), ":")
	own, repo := filepath.Join(t.TempDir(), "application.yml"), t.TempDir()
	for path, text := range map[string]string{
		filepath.Join(repo, "ledger.yml"): "ledger.fee: 5",
		own: strings.ReplaceAll(`
server.port: PORT
management.port: PORT
ledger.motto: "!"
spring.config.import: "configserver:http://127.0.0.1:PORT, kubernetes:, nacos:ledger.yml"
spring.cloud.kubernetes.discovery.enabled: true
spring.cloud.nacos.server-addr: 127.0.0.1:PORT
spring.cloud.config: {uri: "http://127.0.0.1:PORT", discovery.enabled: true, label: main, username: a, password: b}
spring.cloud.consul: {host: 127.0.0.1, port: PORT, config.enabled: true}
virga.bus: {url: "127.0.0.1:PORT", credentials-file: /none}
eureka.client:
  register-with-eureka: false
  availability-zones.us-east-1: north
  service-url: {defaultZone: "http://127.0.0.1:PORT/eureka/", north: "http://127.0.0.1:PORT/eureka/"}
eureka.instance: {instance-id: the-one, non-secure-port: PORT, hostname: 127.0.0.2}
`, "PORT", port),
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	fleet := servicetest.New(t, servicetest.WithBus(), servicetest.WithConfigDir(repo))
	for _, inst := range fleet.StartN(2, ledger(), "spring.config.location="+own) {
		if !listed(t, fleet, inst) {
			t.Errorf("%s is not registered", inst.URL())
		}
	}
	expect(t, fleet.Gateway(), "/ledger/", 200, "fee 5!")
	configure(t, fleet, "ledger", "ledger.fee=6")
	expect(t, fleet.Gateway(), "/ledger/", 200, "fee 6!")
	if strayed.Load() > 0 {
		t.Errorf("%d connections went where the files said", strayed.Load())
	}
}

func TestWiringRaisesNoWarning(t *testing.T) {
	t.Parallel()
	for _, fleet := range []*servicetest.Fleet{servicetest.New(t), servicetest.New(t, servicetest.WithBus())} {
		for _, inst := range []*servicetest.Instance{fleet.Start(ledger()), fleet.Gateway(), fleet.Registry(), fleet.ConfigServer()} {
			expect(t, inst, "/actuator/health", 200, "UP")
			if strings.Contains(inst.Log(), "WARN") {
				t.Error(inst.Log())
			}
		}
	}
}

func TestTheClientStartsWhereServicesVerifyTokens(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	fleet.Start(ledger())
	configure(t, fleet, "servicetest", "spring.security.oauth2.resourceserver.jwt.issuer-uri=http://127.0.0.1:1")
	mustCall(t, fleet, "http://ledger/")
}

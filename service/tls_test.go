package service_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/tlsfiles"
	"github.com/virga/virga/service"
)

func TestServesTLSAndHTTP2(t *testing.T) {
	certificate, key, caller := testkit.Certificate(t)
	file := filepath.Join(t.TempDir(), "cert.pem")
	if err := os.WriteFile(file, certificate, 0o600); err != nil {
		t.Fatal(err)
	}
	keys := []string{
		"--server.ssl.certificate=file:" + file,
		"--server.ssl.certificate-private-key=" + string(key),
	}
	proto := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) })

	if status, body := testkit.Answer(caller.Get(launch(t, ledger(proto), keys...).URL())); status != 200 || body != "HTTP/2.0" {
		t.Errorf("over TLS: %d %s", status, body)
	}
	mutual := launch(t, ledger(proto), append(keys, "--server.ssl.client-auth=need", "--server.ssl.trust-certificate="+file)...)
	if status, _ := testkit.Answer(caller.Get(mutual.URL())); status != 0 {
		t.Errorf("a caller without a certificate got %d", status)
	}
	caller.CloseIdleConnections()
}

func TestHalfATLSSetUpIsRefused(t *testing.T) {
	for key, want := range map[string]string{
		"--server.ssl.key-store=classpath:keystore.p12":    "server.ssl: TLS files: open keystore.p12",
		"--server.ssl.enabled-protocols=TLSv1":             "command line: server.ssl.enabled-protocols: list TLSv1.2",
		"--server.ssl.ciphers=HIGH":                        "IANA",
		"--server.ssl.ciphers=TLS_AES_256_GCM_SHA384":      "list all of",
		"--spring.security.user.password={bcrypt}$2a$10$x": "hashed",
		"--server.ssl.enabled=true":                        "server.ssl.certificate",
		"--server.ssl.certificate=cert.pem":                "server.ssl.certificate-private-key",
	} {
		if err := (service.App{}).Run(t.Context(), isolated(t, t.Output(), key)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", key, err, want)
		}
	}
}

// One file is the certificate, key and authority of both sides, so a call
// succeeds only if all four uses have loaded the same version.
func TestReplacedCertificatesAndAuthoritiesNeedNoRestart(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "identity.pem")
	testkit.WriteIdentity(t, file, "old")
	provider := launch(t, ledger(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Proto, " ", r.TLS.PeerCertificates[0].Subject.CommonName)
	})), "--server.ssl.certificate="+file, "--server.ssl.certificate-private-key="+file, "--server.ssl.trust-certificate="+file, "--server.ssl.client-auth=need")
	caller := launch(t, ledger(text("")), "--stock.ribbon.listOfServers="+provider.URL(), "--hystrix.command.default.circuitBreaker.enabled=false",
		"--virga.client.tls.cert-file="+file, "--virga.client.tls.key-file="+file, "--virga.client.tls.ca-file="+file)
	proto := map[bool]string{true: "HTTP/1.1 ", false: "HTTP/2.0 "}[testkit.FastPath()]
	await := func(name string) {
		testkit.Eventually(t, "a call as "+name, func() bool {
			_, body := testkit.Answer((&http.Client{Transport: caller.Client()}).Get("http://stock/"))
			return body == proto+name
		})
	}
	await("old")
	testkit.WriteIdentity(t, file, "new")
	await("new")
}

func TestProtocolsAndCiphersAreEnforced(t *testing.T) {
	certificate, key, caller := testkit.Certificate(t)
	const aes256 = "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"
	for setting, want := range map[string]string{
		"http2.enabled=false":                   "TLS 1.2 http/1.1, TLS 1.3 http/1.1",
		"ssl.enabled-protocols=TLSv1.3":         "TLS 1.3 h2",
		"ssl.enabled-protocols=TLSv1.1,TLSv1.2": "TLS 1.2 h2",
		"ssl.ciphers=NOT_IN_GO," + aes256:       "TLS 1.2 h2",
		"ssl.ciphers=TLS_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA384,TLS_CHACHA20_POLY1305_SHA256": "TLS 1.3 h2",
	} {
		svc := launch(t, ledger(text("")), "--server.ssl.certificate="+string(certificate), "--server.ssl.certificate-private-key="+string(key), "--server."+setting)
		var accepted []string
		for _, version := range []uint16{tls.VersionTLS11, tls.VersionTLS12, tls.VersionTLS13} {
			config := caller.Transport.(*http.Transport).TLSClientConfig.Clone()
			config.MinVersion, config.MaxVersion, config.NextProtos = version, version, []string{"h2", "http/1.1"}
			conn, err := tls.Dial("tcp", svc.Addr(), config)
			if err != nil {
				continue
			}
			state := conn.ConnectionState()
			conn.Close()
			accepted = append(accepted, tls.VersionName(version)+" "+state.NegotiatedProtocol)
			if suite := tls.CipherSuiteName(state.CipherSuite); strings.Contains(setting, "ciphers") && !strings.Contains(setting, suite) {
				t.Errorf("%s: got %s", setting, suite)
			}
		}
		if got := strings.Join(accepted, ", "); got != want {
			t.Errorf("%s: accepted %q, want %q", setting, got, want)
		}
	}
}

func TestManagementHasItsOwnTLS(t *testing.T) {
	const stores = "../internal/transport/tlsfiles/testdata/"
	files, err := tlsfiles.Load(tlsfiles.Sources{Authorities: stores + "root.pem"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	caller := &http.Client{Transport: files.Transport(&http.Transport{DisableKeepAlives: true, ForceAttemptHTTP2: true})}
	keyStore := func(prefix string) []string {
		return []string{"--" + prefix + ".key-store=" + stores + "server.p12", "--" + prefix + ".key-store-password=changeit"}
	}
	for _, c := range []struct {
		keys               []string
		routes, management string
	}{
		{keyStore("server.ssl"), "https:", "https:"},
		{keyStore("management.server.ssl"), "http:", "https:"},
		{append(keyStore("server.ssl"), "--management.server.ssl.enabled=false"), "https:", "http:"},
	} {
		port := fmt.Sprint(testkit.FreePort(t))
		svc := launch(t, ledger(text("ok")), append(c.keys, "--management.server.port="+port)...)
		if status, _ := testkit.Answer(caller.Get(svc.URL())); status != 200 || !strings.HasPrefix(svc.URL(), c.routes) {
			t.Errorf("%v: %d from %s", c.keys, status, svc.URL())
		}
		if status, _ := testkit.Answer(caller.Get(c.management + "//127.0.0.1:" + port + "/actuator/info")); status != 200 {
			t.Errorf("%v: %d from management", c.keys, status)
		}
	}
}

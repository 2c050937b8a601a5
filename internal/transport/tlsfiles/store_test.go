package tlsfiles_test

import (
	"crypto/x509"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/transport/tlsfiles"
)

// store names one of the files that testdata/make.sh has made.
func store(file, alias string) tlsfiles.Store {
	return tlsfiles.Store{File: "testdata/" + file, Password: "changeit", Alias: alias}
}

func contentOf(t *testing.T, file string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + file)
	must(t, err)
	return data
}

func chainOf(t *testing.T, m *tlsfiles.Material) string {
	t.Helper()
	var names []string
	for _, der := range m.Certificate.Certificate {
		certificate, err := x509.ParseCertificate(der)
		must(t, err)
		names = append(names, certificate.Subject.CommonName)
	}
	return strings.Join(names, " ")
}

func TestKeyStoresGiveTheKeysOwnChain(t *testing.T) {
	inline := tlsfiles.Store{File: "base64:" + base64.StdEncoding.EncodeToString(contentOf(t, "client.p12")), Password: "changeit"}
	for s, want := range map[tlsfiles.Store]string{
		store("server.p12", ""):             "server middle root",
		store("legacy.p12", "server"):       "server middle",
		store("edwards.p12", ""):            "edwards",
		store("generated.p12", "Generated"): "generated",
		store("two-keys.p12", "client"):     "client root",
		store("two-keys.p12", "SERVER"):     "server middle root",
		store("key-and-stranger.p12", ""):   "client root",
		store("key-and-root.p12", "client"): "client root",
		inline:                              "client root",
	} {
		files, err := tlsfiles.Load(tlsfiles.Sources{KeyStore: s}, nil)
		if err != nil {
			t.Errorf("%.40s: %v", s.File, err)
		} else if got := chainOf(t, files.Current()); got != want {
			t.Errorf("%.40s %s: got %q, want %q", s.File, s.Alias, got, want)
		}
	}
}

func TestTrustStoresTrustWhatJavaDoes(t *testing.T) {
	for file, trusted := range map[string][]string{
		"trust.p12":            {"root.pem"},
		"client.p12":           {"client.pem"},
		"key-and-root.p12":     {"client.pem", "root.pem"},
		"key-and-stranger.p12": {"client.pem", "stranger.pem"},
	} {
		files, err := tlsfiles.Load(tlsfiles.Sources{TrustStore: store(file, "")}, nil)
		must(t, err)
		want := x509.NewCertPool()
		for _, name := range trusted {
			want.AppendCertsFromPEM(contentOf(t, name))
		}
		if !files.Current().Authorities.Equal(want) {
			t.Errorf("%s does not trust exactly %v", file, trusted)
		}
	}
}

func TestUnusableStoresSayWhatToDo(t *testing.T) {
	const encrypted, certificate = "testdata/encrypted.key", "testdata/client.pem"
	wrong := tlsfiles.Store{File: "testdata/trust.p12", Password: "hunter2"}
	for sources, want := range map[tlsfiles.Sources]string{
		{KeyStore: store("old.jks", "")}:                                    "keytool -importkeystore -srckeystore testdata/old.jks",
		{TrustStore: store("old.jks", "")}:                                  "JKS",
		{KeyStore: store("two-keys.p12", "")}:                               `choose one of the aliases ["client" "server"]`,
		{KeyStore: store("server.p12", "tomcat")}:                           `no key has the alias "tomcat"`,
		{KeyStore: store("crowded.p12", "server")}:                          "-srcalias server",
		{KeyStore: store("key-password.p12", "")}:                           "one password for both",
		{KeyStore: store("trust.p12", "")}:                                  "no private key",
		{KeyStore: store("root.pem", "")}:                                   "PEM, not PKCS12",
		{KeyStore: store("make.sh", "")}:                                    "cannot be read as PKCS12",
		{KeyStore: store("absent.p12", "")}:                                 "absent.p12",
		{KeyStore: wrong}:                                                   "password is wrong",
		{TrustStore: wrong}:                                                 "password is wrong",
		{TrustStore: store("unmarked.p12", "")}:                             "keytool -importcert",
		{KeyStore: tlsfiles.Store{File: "base64:hunter2+"}}:                 "(base64 text)",
		{Certificate: certificate, Key: encrypted}:                          "no password is set",
		{Certificate: certificate, Key: encrypted, KeyPassword: "hunter2"}:  "password",
		{TrustStore: store("trust.p12", ""), Authorities: "testdata/x.pem"}: "together",
	} {
		if _, err := tlsfiles.Load(sources, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %q", sources, err, want)
		}
	}
}

func TestEncryptedKey(t *testing.T) {
	files, err := tlsfiles.Load(tlsfiles.Sources{Certificate: "testdata/client.pem", Key: "testdata/encrypted.key", KeyPassword: "secret"}, nil)
	must(t, err)
	if got := chainOf(t, files.Current()); got != "client" {
		t.Errorf("got %q", got)
	}
}

func TestAReplacedStoreIsLoadedOnceItIsWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, next := filepath.Join(t.TempDir(), "store.p12"), contentOf(t, "server.p12")
		must(t, os.WriteFile(file, contentOf(t, "client.p12"), 0o600))
		files, err := tlsfiles.Load(tlsfiles.Sources{KeyStore: tlsfiles.Store{File: file, Password: "changeit"}}, nil)
		must(t, err)
		for _, step := range []struct {
			length int
			want   string
		}{{0, "client root"}, {len(next) / 2, "client root"}, {len(next), "server middle root"}} {
			must(t, os.WriteFile(file, next[:step.length], 0o600))
			time.Sleep(tlsfiles.CheckInterval)
			if got := chainOf(t, files.Current()); got != step.want {
				t.Errorf("with %d bytes: got %q, want %q", step.length, got, step.want)
			}
		}
	})
}

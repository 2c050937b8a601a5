// Package kubetest runs a real Kubernetes API server, with RBAC, for a package's tests.
// There is no kubelet and no controller, so a test writes EndpointSlices itself.
//
// The server refuses loopback addresses in an EndpointSlice. So the tests run in a
// network namespace of their own, which reaches nothing else, and in which every
// address of 10.0.0.0/8 is local.
package kubetest

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/virga/virga/internal/test/testkit"
)

const (
	insideVariable = "KUBETEST_INSIDE"
	serverURL      = "https://127.0.0.1:6443"
	adminToken     = "admin"
	startTimeout   = 2 * time.Minute
)

// A Server is etcd and kube-apiserver. Its zero value is ready for [Server.Main].
type Server struct {
	unavailable error
	dir         string
	cert        []byte
	http        *http.Client
	etcd, api   *exec.Cmd // nil while stopped
}

// Main is [testkit.Main] in the network namespace, if one can be made.
func (s *Server) Main(m *testing.M) {
	_, noEtcd := exec.LookPath("etcd")
	_, noServer := exec.LookPath("kube-apiserver")
	switch {
	case noEtcd != nil || noServer != nil:
		s.unavailable = cmp.Or(noEtcd, noServer)
	case os.Getenv(insideVariable) != "":
		s.unavailable = furnishSandbox()
	default:
		status, err := runInSandbox()
		if err == nil {
			os.Exit(status)
		}
		s.unavailable = err
	}
	testkit.Main(runThenStop{m, s})
}

type runThenStop struct {
	goleak.TestingM
	server *Server
}

func (r runThenStop) Run() int {
	defer stop(&r.server.etcd)
	defer r.server.Stop()
	return r.TestingM.Run()
}

// Start returns once the server is ready, and starts it if it is not running. If it cannot
// run here, Start skips the test, or fails it in CI. Calls must not overlap.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	testkit.Slow(t, "starts a Kubernetes API server")
	if s.unavailable != nil && os.Getenv("CI") != "" {
		t.Fatal(s.unavailable)
	} else if s.unavailable != nil {
		t.Skip(s.unavailable)
	}
	if s.api != nil {
		return
	}
	if s.dir == "" {
		s.prepare(t)
	}
	if s.etcd == nil {
		s.etcd = s.run(t, "etcd --data-dir=data --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379 --listen-peer-urls=http://127.0.0.1:2380")
	}
	s.api = s.run(t, `kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --secure-port=6443 --advertise-address=10.0.0.1
		--tls-cert-file=cert --tls-private-key-file=key --cert-dir=. --token-auth-file=tokens --authorization-mode=RBAC
		--service-account-issuer=https://kubernetes.default.svc --service-account-key-file=signer --service-account-signing-key-file=signer
		--service-cluster-ip-range=10.96.0.0/16 --enable-priority-and-fairness=false`)
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(50 * time.Millisecond) {
		if _, err := s.Do(http.MethodGet, "/readyz", ""); err == nil {
			return
		} else if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			t.Fatalf("the API server did not start: %v\n%s", err, log[max(0, len(log)-4000):])
		}
	}
}

// Stop kills the API server. etcd keeps its objects.
func (s *Server) Stop() {
	stop(&s.api)
	if s.http != nil {
		s.http.CloseIdleConnections()
	}
}

// Wipe restarts the server without its objects.
func (s *Server) Wipe(t testing.TB) {
	t.Helper()
	s.Stop()
	stop(&s.etcd)
	must(t, os.RemoveAll(filepath.Join(s.dir, "data")))
	s.Start(t)
}

func (s *Server) prepare(t testing.TB) {
	t.Helper()
	signer, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.MarshalECPrivateKey(signer)
	must(t, err)
	s.dir = "/var/run/kubetest" // in memory, and gone with the namespace
	cert, key, _ := testkit.Certificate(t)
	write := func(name string, data []byte) error { return os.WriteFile(filepath.Join(s.dir, name), data, 0o600) }
	must(t, errors.Join(os.Mkdir(s.dir, 0o700), write("cert", cert), write("key", key),
		write("signer", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})),
		write("tokens", []byte(adminToken+",admin,admin,system:masters\n"))))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	s.cert, s.http = cert, &http.Client{Timeout: testkit.MaxWait, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
}

func (s *Server) run(t testing.TB, line string) *exec.Cmd {
	t.Helper()
	log, err := os.OpenFile(filepath.Join(s.dir, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(t, err)
	defer log.Close()
	words := strings.Fields(line)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.SysProcAttr = s.dir, []string{"GOGC=400"}, log, diesWithParent()
	must(t, cmd.Start())
	return cmd
}

func stop(cmd **exec.Cmd) {
	if *cmd != nil {
		_ = (*cmd).Process.Kill()
		_ = (*cmd).Wait()
		*cmd = nil
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Package consultest runs real Consul agents, on loopback, for tests.
package consultest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/internal/transport/consulapi"
)

// Options say how an agent is secured.
type Options struct {
	// ACL denies everything to a request without a token.
	ACL bool
	// TLS serves HTTPS only, and demands a client certificate.
	TLS bool
}

// An Agent is one Consul server, which is killed when its test ends.
type Agent struct {
	// Connection reaches the agent with every right.
	Connection consulapi.Agent
	// Port serves the API on 127.0.0.1.
	Port int
	// API is a client made from Connection.
	API *api.Client

	program, dir string
	serf, rpc    int
	config       map[string]any
	process      *exec.Cmd
	exited       chan struct{}
}

// Start runs one agent that keeps its data in memory. It skips the test if
// consul is not on PATH, or fails it if CI is set too.
func Start(t testing.TB, o Options) *Agent {
	t.Helper()
	a := newAgent(t, "single", o)
	a.Restart(t)
	return a
}

// Cluster runs three servers and waits until all of them vote.
func Cluster(t testing.TB) []*Agent {
	t.Helper()
	var agents []*Agent
	for i := range 3 {
		a := newAgent(t, fmt.Sprint("server", i), Options{})
		agents = append(agents, a)
		maps.Copy(a.config, map[string]any{
			"server": true, "bootstrap_expect": 3, "data_dir": filepath.Join(a.dir, "data"),
			"retry_join": []string{fmt.Sprint("127.0.0.1:", agents[0].serf)}, "retry_interval": "100ms",
			"performance": map[string]any{"raft_multiplier": 1},
			"gossip_lan":  map[string]any{"probe_interval": "500ms", "probe_timeout": "400ms"},
		})
		a.launch(t)
	}
	for _, a := range agents {
		a.awaitReady(t, 3)
	}
	return agents
}

// Leader returns the agent that leads, once there is one among those running.
func Leader(t testing.TB, agents []*Agent) *Agent {
	t.Helper()
	var found int
	testkit.Eventually(t, "a Consul leader", func() bool {
		found = slices.IndexFunc(agents, func(a *Agent) bool {
			leader, _ := a.API.Status().Leader()
			return leader == fmt.Sprint("127.0.0.1:", a.rpc)
		})
		return found >= 0
	})
	return agents[found]
}

// Kill ends the agent with no chance to say goodbye.
func (a *Agent) Kill() {
	if a.process != nil {
		_ = a.process.Process.Kill() // it may have ended already
		<-a.exited
	}
}

// Restart kills an agent from Start, and starts it empty on the same ports.
func (a *Agent) Restart(t testing.TB) {
	t.Helper()
	a.Kill()
	a.launch(t, "-dev")
	a.awaitReady(t, 1)
}

// Token creates an ACL token with these rules.
func (a *Agent) Token(t testing.TB, name, rules string) string {
	t.Helper()
	policy, _, err := a.API.ACL().PolicyCreate(&api.ACLPolicy{Name: name, Rules: rules}, nil)
	check(t, err)
	token, _, err := a.API.ACL().TokenCreate(&api.ACLToken{Policies: []*api.ACLTokenPolicyLink{{ID: policy.ID}}}, nil)
	check(t, err)
	return token.SecretID
}

// Proxy returns a handler that passes requests on to the agent.
func (a *Agent) Proxy(t testing.TB) *httputil.ReverseProxy {
	upstream := new(http.Transport)
	t.Cleanup(upstream.CloseIdleConnections)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: a.Connection.Address})
	proxy.Transport = upstream
	return proxy
}

func newAgent(t testing.TB, node string, o Options) *Agent {
	t.Helper()
	testkit.Slow(t, "starts Consul")
	program, err := exec.LookPath("consul")
	if err != nil {
		if os.Getenv("CI") != "" {
			t.Fatalf("CI has to test against a real Consul: %v", err)
		}
		t.Skip("consul is not on PATH")
	}
	a := &Agent{program: program, dir: t.TempDir(), Port: testkit.FreePort(t), serf: testkit.FreePort(t), rpc: testkit.FreePort(t)}
	ports := map[string]int{"http": a.Port, "serf_lan": a.serf, "server": a.rpc, "serf_wan": -1, "dns": -1, "grpc": -1}
	a.config = map[string]any{
		"node_name": node, "bind_addr": "127.0.0.1", "client_addr": "127.0.0.1", "ports": ports, "log_level": "warn",
		"disable_update_check": true, "disable_host_node_id": true, "connect": map[string]any{"enabled": false},
	}
	a.Connection.Address = fmt.Sprint("127.0.0.1:", a.Port)
	if o.ACL {
		a.Connection.Token = "5d0f6c1e-7a52-4b3e-9c41-0e8d2f6a7b19"
		a.config["primary_datacenter"] = "dc1"
		a.config["acl"] = map[string]any{
			"enabled": true, "default_policy": "deny",
			"tokens": map[string]string{"master": a.Connection.Token, "agent": a.Connection.Token},
		}
	}
	if o.TLS {
		ports["http"], ports["https"] = -1, a.Port
		a.secure(t)
	}
	client, err := consulapi.Open(a.Connection, 2, nil)
	check(t, err)
	a.API = client.Client
	t.Cleanup(func() {
		client.Close()
		a.Kill()
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(a.dir, "log"))
			t.Logf("end of the log of Consul %s:\n%s", node, log[max(0, len(log)-3000):])
		}
	})
	return a
}

// secure has Consul make its own authority and certificates.
func (a *Agent) secure(t testing.TB) {
	t.Helper()
	for _, args := range [][]string{{"tls", "ca", "create"}, {"tls", "cert", "create", "-server"}, {"tls", "cert", "create", "-cli"}} {
		cmd := exec.CommandContext(t.Context(), a.program, args...)
		cmd.Dir = a.dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("consul %v: %v\n%s", args, err, out)
		}
	}
	c := &a.Connection
	c.Address, c.CAFile = "https://"+c.Address, filepath.Join(a.dir, "consul-agent-ca.pem")
	c.CertFile, c.KeyFile = filepath.Join(a.dir, "dc1-cli-consul-0.pem"), filepath.Join(a.dir, "dc1-cli-consul-0-key.pem")
	maps.Copy(a.config, map[string]any{
		"ca_file": c.CAFile, "verify_incoming_https": true,
		"cert_file": filepath.Join(a.dir, "dc1-server-consul-0.pem"), "key_file": filepath.Join(a.dir, "dc1-server-consul-0-key.pem"),
	})
}

func (a *Agent) launch(t testing.TB, flags ...string) {
	t.Helper()
	config, err := json.Marshal(a.config)
	check(t, err)
	file := filepath.Join(a.dir, "config.json")
	check(t, os.WriteFile(file, config, 0o600))
	log, err := os.Create(filepath.Join(a.dir, "log"))
	check(t, err)
	defer log.Close()
	// Not tied to t's context: a subtest may restart the agent of its parent.
	cmd := exec.Command(a.program, append([]string{"agent", "-config-file", file}, flags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	check(t, cmd.Start())
	exited := make(chan struct{})
	a.process, a.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // it only ever ends by being killed, or with a log to show
		close(exited)
	}()
}

// awaitReady waits until the servers all vote and have entered the catalog.
func (a *Agent) awaitReady(t testing.TB, servers int) {
	t.Helper()
	testkit.Eventually(t, "Consul to start", func() bool {
		select {
		case <-a.exited:
			t.Fatal("consul exited")
		default:
		}
		peers, _ := a.API.Status().Peers()
		if len(peers) != servers {
			return false
		}
		entries, _, _ := a.API.Health().Service("consul", "", true, nil)
		return len(entries) == servers
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

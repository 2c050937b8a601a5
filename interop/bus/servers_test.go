package bus

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
)

// A server is a real broker that can be stopped and started again, with its data.
type server struct {
	start   func() *spring.Process
	signal  os.Signal
	process *spring.Process
}

func (s *server) Start() { s.process = s.start() }
func (s *server) Stop()  { s.process.Stop(s.signal) }

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

type rabbitServer struct {
	server
	addr, tlsAddr string
	authority     string // a PEM file
	environ       []string
}

// User shop may do anything, reader may not publish, and member may not declare
// an exchange. There is no guest.
const rabbitDefinitions = `{
  "vhosts": [{"name": "fleet"}],
  "users": [
    {"name": "shop", "password": "s3cret", "tags": ""},
    {"name": "reader", "password": "s3cret", "tags": ""},
    {"name": "member", "password": "s3cret", "tags": ""}],
  "permissions": [
    {"user": "shop", "vhost": "fleet", "configure": ".*", "write": ".*", "read": ".*"},
    {"user": "reader", "vhost": "fleet", "configure": ".*", "write": "anonymous", "read": ".*"},
    {"user": "member", "vhost": "fleet", "configure": "anonymous", "write": ".*", "read": ".*"}]
}`

// startRabbit runs Debian's rabbitmq-server, with its own folders and its own epmd.
func startRabbit(t *testing.T) *rabbitServer {
	// The one on the PATH is a wrapper that switches to the system's user and folders.
	program, dir := spring.Require(t, "/usr/lib/rabbitmq/bin/rabbitmq-server"), t.TempDir()
	certificate, key, _ := testkit.Certificate(t)
	s := &rabbitServer{addr: testkit.FreeAddr(t), tlsAddr: testkit.FreeAddr(t), authority: write(t, dir, "cert.pem", string(certificate))}
	config := write(t, dir, "rabbitmq.conf", fmt.Sprintf(`
listeners.tcp.1 = %s
listeners.ssl.1 = %s
ssl_options.certfile = %s
ssl_options.keyfile = %s
load_definitions = %s
`, s.addr, s.tlsAddr, s.authority, write(t, dir, "key.pem", string(key)), write(t, dir, "definitions.json", rabbitDefinitions)))

	epmdPort := portOf(testkit.FreeAddr(t))
	spring.Run(t, exec.CommandContext(t.Context(), spring.Require(t, "epmd"), "-d", "-address", "127.0.0.1", "-port", epmdPort), "epmd running")
	s.environ = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "LANG=C.UTF-8",
		"ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT=" + epmdPort,
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_NODENAME=interop@localhost", "RABBITMQ_DIST_PORT=" + portOf(testkit.FreeAddr(t)),
		"RABBITMQ_CONFIG_FILE=" + config, "RABBITMQ_CONF_ENV_FILE=" + write(t, dir, "env.conf", ""),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + write(t, dir, "advanced.config", "[]."),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + write(t, dir, "plugins", "[]."),
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(dir, "data"), "RABBITMQ_LOG_BASE=" + dir, "RABBITMQ_LOGS=-",
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
		"RUNNING_UNDER_SYSTEMD=true", // the script then becomes the broker, so that a signal reaches it
	}
	s.signal = os.Kill
	s.start = func() *spring.Process {
		cmd := exec.CommandContext(t.Context(), program)
		cmd.Dir, cmd.Env = dir, s.environ
		return spring.Run(t, cmd, "Server startup complete")
	}
	s.Start()
	return s
}

// control runs rabbitmqctl on s.
func (s *rabbitServer) control(t *testing.T, args ...string) {
	t.Helper()
	port := portOf(testkit.FreeAddr(t))
	cmd := exec.CommandContext(t.Context(), "/usr/lib/rabbitmq/bin/rabbitmqctl", args...)
	cmd.Env = append([]string{"RABBITMQ_CTL_DIST_PORT_MIN=" + port, "RABBITMQ_CTL_DIST_PORT_MAX=" + port}, s.environ...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

type kafkaServer struct {
	server
	addr, saslAddr, mutualAddr string
	relay                      *relay // leads to a listener that advertises it
	authority, identity        string // PEM files
}

// startKafka runs one node in KRaft mode. User guest can log in but has no rights.
func startKafka(t *testing.T) *kafkaServer {
	classpath, dir := spring.Boot4.Classpath(t, "kafka"), t.TempDir()
	certificate, key, _ := testkit.Certificate(t)
	controller, relayed := testkit.FreeAddr(t), testkit.FreeAddr(t)
	s := &kafkaServer{
		addr: testkit.FreeAddr(t), saslAddr: testkit.FreeAddr(t), mutualAddr: testkit.FreeAddr(t), relay: newRelay(t, relayed),
		authority: write(t, dir, "cert.pem", string(certificate)), identity: filepath.Join(dir, "client.pem"),
	}
	testkit.WriteIdentity(t, s.identity, "client")
	config := write(t, dir, "server.properties", fmt.Sprintf(`
process.roles=broker,controller
node.id=1
log.dirs=%[1]s/data
listeners=OPEN://%[2]s,SASL://%[3]s,MUTUAL://%[4]s,RELAYED://%[5]s,CONTROLLER://%[7]s
advertised.listeners=OPEN://%[2]s,SASL://%[3]s,MUTUAL://%[4]s,RELAYED://%[6]s,CONTROLLER://%[7]s
listener.security.protocol.map=OPEN:PLAINTEXT,SASL:SASL_SSL,MUTUAL:SSL,RELAYED:PLAINTEXT,CONTROLLER:PLAINTEXT
inter.broker.listener.name=OPEN
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[7]s
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=2097152
ssl.keystore.type=PEM
ssl.keystore.location=%[8]s
ssl.truststore.type=PEM
ssl.truststore.location=%[9]s
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_shop="s3cret" user_guest="s3cret";
listener.name.sasl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:shop;User:CN=client
`, dir, s.addr, s.saslAddr, s.mutualAddr, relayed, s.relay.addr, controller,
		write(t, dir, "server.pem", string(key)+string(certificate)), s.identity))
	s.signal = syscall.SIGTERM
	s.start = func() *spring.Process {
		return spring.Run(t, spring.Java(t, "-cp", classpath, "app.Main", config), "Kafka Server started")
	}
	s.Start()
	return s
}

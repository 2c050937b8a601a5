package doctor

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/platform/brokers"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/registry/kubernetes"
	"github.com/virga/virga/registry/nacos"
	"github.com/virga/virga/service"
)

var update = flag.Bool("update", false, "rewrite internal/spring/springkeys/known.txt from the readers")

// probe has an entry called NAME wherever a reader looks for names, and the
// keys without which a reader would stop early.
const probe = `
NAME.ribbon.listOfServers=localhost:1
ribbon.listOfServers=localhost:1
feign.client.config.NAME.default-request-headers.NAME=x
feign.client.config.NAME.default-query-parameters.NAME=x
spring.cloud.openfeign.client.config.NAME.default-request-headers.NAME=x
spring.cloud.openfeign.client.config.NAME.default-query-parameters.NAME=x
spring.cloud.discovery.client.simple.instances.NAME[0].uri=localhost:1
virga.client.tls.bundle=NAME
virga.client.services.NAME.oauth2.registration=NAME
spring.security.oauth2.client.registration.NAME.authorization-grant-type=client_credentials
server.ssl.bundle=NAME2
spring.ssl.bundle.pem.NAME.keystore.private-key-password=x
spring.ssl.bundle.jks.NAME2.keystore.location=x
hystrix.command.NAME.fallback.enabled=true
hystrix.threadpool.NAME.maximumSize=1000
hystrix.collapser.NAME.requestCache.enabled=true
eureka.client.availability-zones.us-east-1=NAME
spring.cloud.consul.discovery.health-check-headers.NAME=x
spring.cloud.consul.config.enabled=true
spring.cloud.config.server.git.repos.NAME.uri=/repo
zuul.routes.NAME.id=NAME
spring.cloud.gateway.enabled=true
zuul.eureka.NAME.semaphore.max-semaphores=1000
virga.gateway.fallbacks.NAME.body=x
virga.dashboard.services.NAME.password=x
virga.gateway.auth.users[0].name=x
virga.gateway.auth.rules[0].path=/x
management.endpoint.NAME.enabled=true
management.endpoint.health.group.NAME.additional-path=server:/x
`

// resilience4jProbe is apart from probe, since it replaces the defaults of commands.
func resilience4jProbe() string {
	var text strings.Builder
	text.WriteString(`
spring.cloud.circuitbreaker.resilience4j.disable-time-limiter-map.NAME=true
resilience4j.circuitbreaker.configs.default.allow-health-indicator-to-fail=false
resilience4j.circuitbreaker.instances.NAME.allow-health-indicator-to-fail=false
resilience4j.retry.instances.default.base-config=default
`)
	// A name has one bulkhead, and a retry's config is read only through an instance.
	for entry := range strings.FieldsSeq("circuitbreaker.NAME timelimiter.NAME retry.NAME ratelimiter.NAME bulkhead.default thread-pool-bulkhead.NAME") {
		module, name, _ := strings.Cut(entry, ".")
		for key := range strings.FieldsSeq(`event-consumer-buffer-size wait-duration wait-duration-in-open-state enable-exponential-backoff
			exponential-backoff-multiplier enable-randomized-wait randomized-wait-factor`) {
			fmt.Fprintf(&text, "resilience4j.%s.instances.%s.%s=1\nresilience4j.%[1]s.configs.default.%[3]s=1\n", module, name, key)
		}
	}
	return text.String()
}

// eachRegistry completes the probe, since only one registry's keys are read.
var eachRegistry = []string{"", "spring.cloud.consul.host=localhost\n"}

// eachBroker has the keys with which a bus module reads all its others.
var eachBroker = []string{
	"spring.rabbitmq.host=localhost\nspring.rabbitmq.ssl.enabled=true",
	"spring.kafka.bootstrap-servers=localhost\nspring.kafka.security.protocol=SASL_SSL",
}

const kubernetesProbe = `
spring.cloud.kubernetes.discovery.enabled=true
spring.config.import=kubernetes:
spring.cloud.kubernetes.config.sources.0.name=x
spring.cloud.kubernetes.secrets.sources.0.name=x
`

// eachNacosUse has the keys with which the module for Nacos reads all its others.
var eachNacosUse = []string{
	"spring.config.import=nacos:a",
	"spring.cloud.nacos.config.shared-configs.0.data-id=a\nspring.cloud.nacos.config.extension-configs.0.data-id=a\nspring.cloud.nacos.config.ext-config.0.data-id=a",
}

// kafkaSpelling matches the many further spellings of spring.kafka's keys. The list
// does without them.
var kafkaSpelling = regexp.MustCompile(`\.kafka\..*(consumer|producer|configuration)`)

var serverParts = []springkeys.Part{springkeys.PartGateway, springkeys.PartRegistry, springkeys.PartConfig, springkeys.PartBus, springkeys.PartDashboard}

func snapshotOf(t testing.TB, properties string) *configcenter.Snapshot {
	t.Helper()
	s, err := configcenter.Parse("probe.properties", properties)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// readersKeys returns what the readers ask for, as known.txt lists it.
func readersKeys(t *testing.T) map[string]springkeys.Part {
	t.Helper()
	keys, seen := map[string]springkeys.Part{}, map[string]bool{}
	add := func(part springkeys.Part, asked []string) {
		for _, key := range asked {
			levels := strings.Split(key, ".")
			for i, level := range levels {
				switch {
				case level == "*":
					levels[i] = "**"
				case level == "NAME", level == "NAME2", level == "default" && i < len(levels)-1, level == "us-east-1", props.IsIndex(level):
					levels[i] = "*"
				}
			}
			if key = strings.Join(levels, "."); !seen[props.Canonical(key)] {
				keys[key], seen[props.Canonical(key)] = part, true
			}
		}
	}
	add(springkeys.PartLoader, loadersKeys(t))
	for _, registry := range eachRegistry {
		r := springkeys.NewRecorder(snapshotOf(t, probe+resilience4jProbe()+registry))
		springkeys.Service(r, false)
		servers.ReadKeys(r, springkeys.PartService)
		add(springkeys.PartService, r.Asked())
	}
	for _, broker := range eachBroker {
		r := springkeys.NewRecorder(snapshotOf(t, "spring.cloud.bus.enabled=true\n"+broker))
		brokers.ReadKeys(r, springkeys.PartService)
		add(springkeys.PartService, slices.DeleteFunc(r.Asked(), kafkaSpelling.MatchString))
	}
	cluster, _ := kubernetes.Module().ReadKeys(service.Env{Config: snapshotOf(t, kubernetesProbe)})
	add(springkeys.PartService, cluster)
	for _, use := range eachNacosUse {
		asked, _ := nacos.Module().ReadKeys(service.Env{Config: snapshotOf(t, "spring.cloud.nacos.server-addr=localhost\n"+use)})
		add(springkeys.PartService, asked)
	}
	for _, part := range serverParts {
		r := springkeys.NewRecorder(snapshotOf(t, probe))
		servers.ReadKeys(r, part)
		add(part, r.Asked())
	}
	r := springkeys.NewRecorder(snapshotOf(t, probe))
	serverkeys.DevPort(r, "NAME", 0)
	add(springkeys.PartDev, r.Asked())
	return keys
}

// loadersKeys finds those of configcenter, which has no Reader, in its source.
func loadersKeys(t *testing.T) []string {
	t.Helper()
	keys := []string{
		"spring.config.import", "spring.config.activate.on-profile", "spring.config.activate.on-cloud-platform",
		"spring.config.location", "spring.config.additional-location", "spring.profiles.include",
		"spring.profiles", "spring.cloud.config.headers.*", "spring.cloud.config.override-none",
		"spring.cloud.config.allow-override", "encrypt.key", "encrypt.salt",
	}
	read := regexp.MustCompile(`(?:\b(?:k|tuning)\.(?:text|flag|duration|list|strings)\(|readKey\(\w+, )(prefix ?\+ ?)?"([\w.-]+)"`)
	for _, file := range sources(t, "../../../../configcenter") {
		for _, m := range read.FindAllStringSubmatch(readFile(t, file), -1) {
			key := m[2]
			if m[1] != "" {
				key = "spring.cloud.config." + key
			}
			if strings.HasSuffix(key, ".") {
				key += "NAME"
			}
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		if springkeys.Addressed(key) && !configcenter.ActsOn(key) {
			t.Errorf("configcenter reads %s: add it to configcenter.ActsOn", key)
		}
	}
	return keys
}

func sources(t *testing.T, dir string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no source in %s: %v", dir, err)
	}
	return slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "_test.go") })
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestKnownKeysAreThoseThatTheReadersAskFor(t *testing.T) {
	asked := readersKeys(t)
	if *update {
		var text strings.Builder
		text.WriteString("# Made by: go test ./cmd/virga/internal/doctor -run TestKnownKeys -update\n")
		for _, key := range slices.Sorted(maps.Keys(asked)) {
			fmt.Fprintln(&text, key, asked[key])
		}
		if err := os.WriteFile("../../../../internal/spring/springkeys/known.txt", []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	const remake = "run: go test ./cmd/virga/internal/doctor -run TestKnownKeys -update"
	for _, known := range springkeys.Known() {
		if asked[known.Key] != known.Part {
			t.Errorf("known.txt says that the %s reads %s, which it does not; %s", known.Part, known.Key, remake)
		}
		delete(asked, known.Key)
	}
	for key := range asked {
		t.Errorf("%s is read but is not in known.txt; %s", key, remake)
	}
}

// A reader that the doctor does not call would have its keys reported as idle,
// and missing from the reference.
func TestEveryReaderIsCalled(t *testing.T) {
	readers, called := map[string]string{}, map[string]bool{"Service": true, "ReadKeys": true, "GatewayClient": true, "Client": true}
	const internal = "../../../../internal/"
	files := []string{internal + "platform/servers/keys.go", internal + "platform/brokers/brokers.go"}
	for _, folder := range []string{"", "/serverkeys", "/gatewaykeys"} {
		files = append(files, sources(t, internal+"spring/springkeys"+folder)...)
	}
	for _, file := range files {
		if filepath.Base(file) == "local.go" {
			continue // the readers of virga dev, which is no service
		}
		tree, err := parser.ParseFile(token.NewFileSet(), file, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(tree, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.FuncDecl:
				if params := n.Type.Params.List; n.Recv == nil && n.Name.IsExported() && len(params) > 0 && strings.HasSuffix(types.ExprString(params[0].Type), "Reader") {
					readers[n.Name.Name] = file
				}
			case *ast.CallExpr:
				name := types.ExprString(n.Fun)
				called[name[strings.LastIndexByte(name, '.')+1:]] = true
			}
			return true
		})
	}
	for name, file := range readers {
		if !called[name] {
			t.Errorf("%s: call %s from springkeys.Service or, for a server's keys, from servers.ReadKeys", file, name)
		}
	}
}

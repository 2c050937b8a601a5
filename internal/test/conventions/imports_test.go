package conventions

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/virga/virga/"

// A rule lists what a package may depend on, however indirectly.
type rule struct {
	// kit holds the other public packages of virga.
	kit string
	// libraries holds the heavy libraries, by their names in heavy. "none" also
	// forbids every light one.
	libraries string
}

// heavy are the libraries that a user notices in a build or a binary.
var heavy = map[string]string{
	"hystrix":     "github.com/afex/hystrix-go",
	"go-kit":      "github.com/go-kit/kit",
	"consul":      "github.com/hashicorp/consul",
	"viper":       "github.com/spf13/viper",
	"nats":        "github.com/nats-io/nats.go",
	"nats-server": "github.com/nats-io/nats-server",
	"amqp":        "github.com/rabbitmq/amqp091-go",
	"franz-go":    "github.com/twmb/franz-go",
	"client-go":   "k8s.io/",
	"go-git":      "github.com/go-git/go-git",
	"cobra":       "github.com/spf13/cobra",
	"go-tools":    "golang.org/x/tools",
	"jwt":         "github.com/golang-jwt/jwt",
	"oauth2":      "golang.org/x/oauth2",
	"prometheus":  "github.com/prometheus/",
	"redis":       "github.com/redis/go-redis",
	"swagger-ui":  "github.com/swaggest/swgui",
	"validator":   "github.com/go-playground/validator",
	"grpc":        "google.golang.org/grpc",
	"otel":        "go.opentelemetry.io/",
}

const (
	clientKit  = "registry registry/static registry/dns lb resilience httpapi"
	observeKit = clientKit + " client shed"
	observeLib = "hystrix go-kit prometheus otel"
	serviceKit = clientKit + " client shed access bus configcenter configcenter/consulkv registry/consul registry/eureka observe"
	serviceLib = "hystrix go-kit consul viper nats prometheus otel"
	serversKit = serviceKit + " service auth gateway gateway/zuul gateway/redislimit registry/nacos configcenter/nacos observe/edge observe/otlp bus/server configcenter/server registry/eureka/server"
	serversLib = serviceLib + " nats-server go-git jwt grpc redis"
)

var rules = map[string]rule{
	strings.TrimSuffix(module, "/"): {"", "none"},

	"access":                  {"", "none"},
	"auth":                    {"httpapi", "go-kit jwt"},
	"auth/oauth2client":       {serviceKit + " service auth", serviceLib + " jwt oauth2"},
	"auth/resourceserver":     {serviceKit + " service auth", serviceLib + " jwt"},
	"registry":                {"", "none"},
	"registry/static":         {"registry", "none"},
	"registry/dns":            {"registry", "none"},
	"registry/registrytest":   {"registry", "none"},
	"registry/eureka":         {"registry", "none"},
	"registry/eureka/server":  {"registry access", ""},
	"registry/consul":         {"registry", "consul"},
	"registry/kubernetes":     {serviceKit + " service configcenter/kubernetes", serviceLib + " client-go oauth2"},
	"registry/nacos":          {serviceKit + " service configcenter/nacos", serviceLib},
	"registry/kitsd":          {"registry registry/static lb", "go-kit"},
	"lb":                      {"registry", "none"},
	"resilience":              {"", "hystrix go-kit"},
	"httpapi":                 {"", "go-kit"},
	"httpapi/validate":        {"httpapi", "go-kit validator"},
	"shed":                    {"httpapi", "go-kit"},
	"client":                  {clientKit, "hystrix go-kit"},
	"gateway":                 {clientKit + " client auth", "hystrix go-kit jwt"},
	"gateway/zuul":            {serviceKit + " service auth gateway observe/edge", serviceLib + " jwt"},
	"gateway/redislimit":      {serviceKit + " service auth gateway", serviceLib + " jwt redis"},
	"configcenter":            {"", "viper"},
	"configcenter/consulkv":   {"configcenter", "viper consul"},
	"configcenter/kubernetes": {"configcenter", "viper client-go oauth2"},
	"configcenter/nacos":      {"configcenter", "viper"},
	"configcenter/sourcetest": {"configcenter", "viper"},
	"configcenter/server":     {"access", "go-git"},
	"bus":                     {"", "nats"},
	"bus/bustest":             {"bus", "nats"},
	"bus/kafka":               {serviceKit + " service", serviceLib + " franz-go"},
	"bus/rabbitmq":            {serviceKit + " service", serviceLib + " amqp"},
	"bus/server":              {"access", "nats nats-server"},
	"observe":                 {observeKit, observeLib},
	"observe/edge":            {observeKit + " observe auth gateway", observeLib + " jwt"},
	"observe/otlp":            {serviceKit + " service", serviceLib + " grpc"},
	"service":                 {serviceKit, serviceLib},
	"service/servicetest":     {serversKit, serversLib},
}

func isPublic(path string) bool {
	return !strings.Contains("/"+path+"/", "/internal/") && !strings.HasPrefix(path, "cmd/") && !strings.HasPrefix(path, "examples/")
}

// list maps each of the module's packages to the given field of "go list".
func list(t *testing.T, field string) map[string][]string {
	t.Helper()
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		packages[strings.TrimPrefix(words[0], module)] = words[1:]
	}
	return packages
}

func TestPublicPackagesDependOnlyOnWhatTheyNeed(t *testing.T) {
	for path, deps := range list(t, "Deps") {
		r, ruled := rules[path]
		if !ruled {
			if isPublic(path) {
				t.Errorf("%s has no import rule", path)
			}
			continue
		}
		refused := map[string]bool{}
		for _, dep := range deps {
			own, ours := strings.CutPrefix(dep, module)
			host, _, _ := strings.Cut(dep, "/")
			switch {
			case ours && isPublic(own) && !slices.Contains(strings.Fields(r.kit), own):
				refused[own] = true
			case !ours && strings.Contains(host, ".") && r.libraries == "none":
				refused[dep] = true
			}
			for name, prefix := range heavy {
				if strings.HasPrefix(dep, prefix) && !slices.Contains(strings.Fields(r.libraries), name) {
					refused[prefix] = true
				}
			}
		}
		for dep := range refused {
			t.Errorf("%s must not depend on %s", path, dep)
		}
	}
}

// layers lists the folders of internal. Each may import only those before it.
var layers = []string{"gcballast", "javatime", "quickjson", "timing", "transport", "call", "telemetry", "spring", "platform", "test"}

func TestInternalImportsRunOneWay(t *testing.T) {
	layerOf := func(path string) (index int, internal bool) {
		rest, internal := strings.CutPrefix(strings.TrimPrefix(path, module), "internal/")
		folder, _, _ := strings.Cut(rest, "/")
		return slices.Index(layers, folder), internal
	}
	for path, imports := range list(t, "Imports") {
		own, internal := layerOf(path)
		if !internal {
			continue
		}
		if own < 0 {
			t.Errorf("%s is in no layer", path)
		}
		for _, dep := range imports {
			if theirs, internal := layerOf(dep); internal && theirs > own {
				t.Errorf("%s must not import %s", path, dep)
			}
		}
	}
}

func TestTheCallCoreKnowsNoHTTP(t *testing.T) {
	if slices.Contains(list(t, "Deps")["internal/call"], "net/http") {
		t.Error("internal/call must not depend on net/http")
	}
}

// They would multiply the time that the virga command takes to build.
func TestNothingLinksTheTypedClientsOfKubernetes(t *testing.T) {
	for path, deps := range list(t, "Deps") {
		if i := slices.IndexFunc(deps, func(dep string) bool { return strings.HasPrefix(dep, "k8s.io/api/") }); i >= 0 {
			t.Errorf("%s must not depend on %s", path, deps[i])
		}
	}
}

func TestExamplesUseOnlyThePublicAPI(t *testing.T) {
	for path, imports := range list(t, "Imports") {
		for _, dep := range imports {
			if strings.HasPrefix(path, "examples/") && strings.Contains(dep, "/internal/") {
				t.Errorf("%s imports %s, which users cannot", path, dep)
			}
		}
	}
}

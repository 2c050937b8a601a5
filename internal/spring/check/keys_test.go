package check

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/resilience"
)

// say returns what there is to say of the keys, which have the value 1 unless given one.
func say(t *testing.T, lines string) string {
	t.Helper()
	if !strings.Contains(lines, "=") {
		lines += "=1"
	}
	s, err := configcenter.Parse("a.properties", lines)
	if err != nil {
		return "unparsed: " + err.Error()
	}
	r := springkeys.NewReader(s)
	springkeys.Service(r, false)
	var said []string
	for _, f := range Keys(r, springkeys.PartService) {
		said = append(said, f.Level.String()+": "+f.Message+"; "+f.Fix)
	}
	return strings.Join(said, "\n")
}

func TestTheNearestKeyIsSuggested(t *testing.T) {
	const timeout = "hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds"
	for typed, want := range map[string]string{
		"stock.ribbon.ReadTimout":        "stock.ribbon.ReadTimeout",
		"stock.ribon.ReadTimeout":        "stock.ribbon.ReadTimeout",
		"ribbon.read.timeout":            "ribbon.ReadTimeout",
		"ribbon.ConnectionTimeout":       "ribbon.ConnectTimeout",
		"ribbon.MaxAutoRetry":            "ribbon.MaxAutoRetries",
		"spring.ribbon.ReadTimeout":      "ribbon.ReadTimeout, or put only a service's name before that",
		"zuul.ribbon.ReadTimeout":        "ribbon.ReadTimeout",
		"server.prot":                    "server.port",
		"spring.server.port":             "server.port",
		"spring.aplication.name":         "spring.application.name",
		"spring.cloud.config.url":        "spring.cloud.config.uri",
		"cloud.config.uri":               "spring.cloud.config.uri",
		"spring.cloud.consul.hots":       "spring.cloud.consul.host",
		"zuul.routes.shop.serviceld":     "zuul.routes.shop.service-id",
		"zuul.route.shop.path":           "zuul.routes.shop.path",
		"zuul.sensitiveHeader[0]":        "zuul.sensitive-headers",
		"feign.client.stock.readTimeout": "feign.client.config.stock.read-timeout",

		"eurka.client.serviceUrl.defaultZone":                    "eureka.client.service-url.defaultZone",
		"eureka.client.serviceUrl.defaultZon":                    "eureka.client.service-url.defaultZone",
		"eureka.client.service.url.defaultZone":                  "eureka.client.service-url.defaultZone",
		"eureka.client.defaultZone":                              "eureka.client.service-url.defaultZone",
		"eureka.instance.client.serviceUrl.defaultZone":          "eureka.client.service-url.defaultZone",
		"spring.datasource.eureka.client.serviceUrl.defaultZone": "eureka.client.service-url.defaultZone",
		"eureka.client.prefer-ip-address":                        "eureka.instance.prefer-ip-address",
		"eureka.client.server.waitTimeInMsWhenSyncEmpty":         "eureka.server.wait-time-in-ms-when-sync-empty",
		"spring.cloud.consul.discovery.helth-check-path":         "spring.cloud.consul.discovery.health-check-path",

		"hystrix.command.defsult.execution.isolation.thread.timeoutInMilliseconds": timeout,
		"hystrix.command.execution.isolation.thread.timeoutInMilliseconds":         timeout,
		"hystrix.command.default.execution.timeoutInMilliseconds":                  timeout,
		"hystrix.command.default.timeoutInMilliseconds":                            timeout,
		"hystrix.command.default.execution.isolation.thread.timeout":               timeout,
		"hystrix.command.default.execution.isolation.thread.timeoutInMillisecond":  timeout,
	} {
		if got := say(t, typed); !strings.HasPrefix(got, "warning") || !strings.HasSuffix(got, "; write "+want) {
			t.Errorf("%s: got %q, want %s", typed, got, want)
		}
	}
}

func TestNothingIsSuggestedForKeysThatAreMerelyUnknown(t *testing.T) {
	for key := range strings.FieldsSeq(`hystrix.metrics.enabled hystrix.dashboard.proxy-stream-allow-list virga.client.tls.enabled
		eureka.client.tls.enabled eureka.server.peer-node-read-timeout-ms eureka.server.max-threads-for-peer-replication eureka.environment
		eureka.instance.data-center-info.name eureka.instance.secure-health-check-url-path2x eureka.client.proxy-password eureka.client.proxy-port
		eureka.client.cache-refresh-executor-thread-pool-size eureka.client.timeout.connect-timeout eureka.client.refresh.enable
		zuul.debug.request zuul.ratelimit.enabled zuul.host.connection-request-timeout-millis zuul.SendErrorFilter.error.disable
		feign.sentinel.enabled feign.httpclient.connection-timer-repeat
		spring.cloud.consul.retry.max-attempts spring.cloud.consul.retry.enabled spring.cloud.consul.ribbon.enabled
		spring.cloud.consul.discovery.management-tags spring.cloud.consul.discovery.catalog-services-watch-delay spring.cloud.config.server.health.enabled
		spring.cloud.config.server.bootstrap spring.cloud.config.server.git.proxy.http.password spring.cloud.config.import-check.enabled
		spring.cloud.discovery.reactive.enabled spring.cloud.compatibility-verifier.enabled spring.cloud.service-registry.auto-registration.fail-fast
		spring.cloud.nacos.discovery.log-name spring.cloud.sentinel.transport.port spring.cloud.inetutils.timeout-seconds ribbon.UseIPAddrForServer`) {
		if got := say(t, key); !strings.HasPrefix(got, "warning: "+notActedOn) || strings.Contains(got, "; write") {
			t.Errorf("%s: got %q", key, got)
		}
	}
}

func TestAProgramsOwnKeysAreLeftAlone(t *testing.T) {
	for key := range strings.FieldsSeq(`port client.test shop.server.port grpc.port redis.read-timeout service.port service.name
		consul.host config.name config.server.url client.read-timeout client.retry.backoff gateway.cors.allowed-origins gateway.routes.a.path
		auth.jwt.secret jwt.secret cors.allowed-origins application.name application.security.user.name tls.cert-file metrics.enabled
		spring.profiles.default management.endpoint.health.show-details`) {
		if got := say(t, key); got != "" {
			t.Errorf("%s: got %q", key, got)
		}
	}
}

func TestSpringsOtherKeysAreNotedButNotCorrected(t *testing.T) {
	for key := range strings.FieldsSeq(`server.host spring.data.mongodb.port spring.datasource.password spring.mail.username spring.rsocket.server.port
		spring.redis.ssl.enabled spring.application.admin.enabled spring.boot.admin.client.url spring.main.banner-mode
		server.shutdown server.error.path server.servlet.session.timeout server.servlet.path server.undertow.accesslog.enabled
		management.endpoints.jmx.exposure.include management.health.consul.enabled
		logging.level.org.springframework.web logging.level.sql management.metrics.distribution.percentiles.http.server.requests
		logging.file.name logging.structured.format.file security.user.role
		spring.security.oauth2.authorizationserver.issuer springdoc.swagger-ui.path`) {
		if got := say(t, key); !strings.HasPrefix(got, "note: "+notActedOn) || strings.Contains(got, "; write") {
			t.Errorf("%s: got %q", key, got)
		}
	}
	for key, want := range map[string]string{
		"spring.jackson.property-naming-strategy": "warning: " + notActedOn + ": names and formats on the wire",
		"spring.datasource.hikari.pool-name":      "nothing under spring.datasource;",
		"server.servlet.session.cookie.name":      "nothing under server.servlet.session;",
	} {
		if got := say(t, key); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", key, got, want)
		}
	}
}

func TestAKeyThatIsMerelyInactiveIsNoTypo(t *testing.T) {
	for lines, want := range map[string]string{
		"spring.cloud.consul.discovery.health-check-path":            "Consul is not in use",
		"spring.cloud.consul.discovery.metadata.a.b":                 "Consul is not in use",
		"spring.cloud.consul.host=localhost\neureka.client.region=x": "the registry is Consul",
		"zuul.prefix":                            "only the gateway reads it",
		"eureka.server.enable-self-preservation": "only the registry reads it",
		"spring.cloud.config.server.git.uri":     "only the config server reads it",
		"stock.ribbon.ServerListRefreshInterval": "follow the registry",
		"hystrix.command.default=":               "nothing in it",
		"hystrix.command.default.execution=a:1":  "takes keys",

		"spring.cloud.openfeign.client.config.a.request-interceptors[0]": "client.WithInterceptors",
	} {
		if got := say(t, lines); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", lines, got, want)
		}
	}
}

func TestTurningOffWhatIsOffIsNotReported(t *testing.T) {
	if got := say(t, "spring.cloud.consul.enabled=false\nfeign.compression.request.enabled=off"); got != "" {
		t.Error(got)
	}
}

func TestOneSlipInAnyKeyIsPutRight(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	g := newGuesser()
	for _, known := range springkeys.Known() {
		right := parseKey(strings.NewReplacer("**", "shop", "*", "shop").Replace(known.Key))
		i := random.IntN(len(right.levels))
		level := right.levels[i]
		if len(level) < 6 || len(right.levels) < 3 || strings.HasSuffix(known.Key, "*") {
			continue
		}
		typed := append([]string(nil), right.levels...)
		cut := random.IntN(len(level))
		typed[i] = level[:cut] + level[cut+1:]
		k := parseKey(strings.Join(typed, "."))
		if _, isKnown := g.find(k); isKnown {
			continue
		}
		guess, _ := g.guess(k, springkeys.Addressed(strings.Join(typed, ".")))
		if !strings.Contains(props.Canonical(strings.Join(guess.keys, " ")), strings.Join(right.levels, ".")) {
			t.Errorf("%s: got %v, want %s", strings.Join(typed, "."), guess.keys, known.Key)
		}
	}
}

// Advice that a key is not read must go when a reader for it comes.
func TestNoAdviceIsAboutAKeyThatIsRead(t *testing.T) {
	for _, known := range springkeys.Known() {
		k := parseKey(strings.NewReplacer("**", "shop", "*", "shop").Replace(known.Key))
		// These are for keys that are read only beside a list of servers, for lists that
		// are read in part, and for all of Stream's but the bus's, which inactive has explained before.
		a, ok := adviceFor(k)
		if ok && !strings.Contains(a.why, "listOfServers") && !strings.HasSuffix(known.Key, "-exceptions") && !strings.HasPrefix(known.Key, "spring.cloud.stream.") {
			t.Errorf("%s is read, so take it out of advices: %q", known.Key, a.why)
		}
	}
}

func TestAPlanAgreesWithARunningClient(t *testing.T) {
	s, err := configcenter.Parse("a.yml", `
ribbon: {ReadTimeout: 700, listOfServers: "127.0.0.1:1"}
a.ribbon: {MaxAutoRetries: 2, ConnectTimeout: 100}
b.ribbon.ReadTimeout: 50
c.ribbon.IsSecure: false
hystrix.command.B.execution.isolation.thread.timeoutInMilliseconds: 900
virga.breaker.default.kind: native
`)
	if err != nil {
		t.Fatal(err)
	}
	c := springkeys.Service(springkeys.NewReader(s), false)
	commands, err := resilience.NewSet(c.Commands, resilience.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer commands.Close()
	calls, err := client.New(c.Client, client.Options{Commands: commands})
	if err != nil {
		t.Fatal(err)
	}
	defer calls.Close()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	want := map[string]time.Duration{}
	for _, service := range []string{"a", "b", "c"} {
		want[service] = NewPlanner(s, c.Client, c.Commands, false).Plan(service, service, nil).Timeout
		req, _ := http.NewRequestWithContext(ended, http.MethodGet, "http://"+service+"/", nil)
		if _, err := calls.RoundTrip(req); err == nil {
			t.Fatal("a cancelled call succeeded")
		}
	}
	got := map[string]time.Duration{}
	for _, circuit := range commands.Circuits() {
		got[circuit.Name()] = circuit.Settings().Timeout
	}
	if !maps.Equal(got, want) || want["a"] != 4800*time.Millisecond {
		t.Errorf("the client has %v, and the plan %v", got, want)
	}
}

func FuzzKeys(f *testing.F) {
	for _, key := range []string{"a.ribbon.ReadTimout", "zuul.routes[a.b].pth", "[0]", "virga.gateway.routes.x.max-body-size", "..", "spring.ribbon.x"} {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if got := say(t, key); strings.HasPrefix(got, "error") {
			t.Errorf("an unread key is no error: %s", got)
		}
	})
}

func TestAKeyThatAPlaceholderNamesIsInUse(t *testing.T) {
	s, err := configcenter.Parse("a.yml", `
eureka.host: localhost
eureka.path: eureka
eureka.client.service-url.defaultZone: http://${eureka.host}:${EUREKA_PORT}/${EUREKA_PATH}/${eureka.version}
`, "EUREKA_PORT=8761", "EUREKA_PATH=eureka", "EUREKA_VERSION=v2", "EUREKA_INSTANCE=unused")
	if err != nil {
		t.Fatal(err)
	}
	r := springkeys.NewReader(s)
	springkeys.Service(r, false)
	if got := Keys(r, springkeys.PartService); len(got) != 1 || got[0].Key != "eureka.instance" || strings.Contains(got[0].Fix, "indent") {
		t.Errorf("got %+v, want only the unused variable, and no word of indentation", got)
	}
}

func TestAServerSaysWhichKeyAFamiliarFlagMeans(t *testing.T) {
	for _, c := range []struct {
		part springkeys.Part
		args []string
		want string
	}{
		{springkeys.PartRegistry, []string{"--port=9000"}, "write --server.port"},
		{springkeys.PartGateway, []string{"--server-port=9000"}, "write --server.port"},
		{springkeys.PartRegistry, []string{"--port=9000", "--server.port=${port}"}, ""},
		{springkeys.PartService, []string{"--port=9000"}, ""},
	} {
		s, err := configcenter.Read(t.Context(), configcenter.Options{Args: c.args})
		if err != nil {
			t.Fatal(err)
		}
		r := springkeys.NewReader(s)
		springkeys.Service(r, false)
		var fixes strings.Builder
		for _, f := range Keys(r, c.part) {
			fixes.WriteString(f.Fix)
		}
		if got := fixes.String(); got != c.want {
			t.Errorf("%s %v: got %q, want %q", c.part, c.args, got, c.want)
		}
	}
}

func TestALevelThatIsASectionElsewhereIsNotCalledOne(t *testing.T) {
	for _, key := range []string{"eureka.host", "ribbon.timeout"} {
		if got := say(t, key); got == "" || strings.Contains(got, "section") {
			t.Errorf("%s: got %q", key, got)
		}
	}
}

func TestARegistryMustNotCheckWhereHealthNoLongerIs(t *testing.T) {
	for base, want := range map[string]int{"/manage": 1, "/actuator": 0} {
		s, err := configcenter.Parse("a.properties", "spring.cloud.consul.discovery.health-check-path=/actuator/health\nmanagement.endpoints.web.base-path="+base)
		if err != nil {
			t.Fatal(err)
		}
		if got := Registry(s); len(got) != want || want > 0 && !strings.Contains(got[0].Message, "/manage/health") {
			t.Errorf("%s: got %v", base, got)
		}
	}
}

func TestGRPCSpringsKeysAreReported(t *testing.T) {
	for key, reported := range map[string]bool{"grpc.server.port": true, "grpc.client.stock.address": true, "grpc.own": false} {
		if got := say(t, key); strings.Contains(got, "warning: "+notActedOn+": it belongs to grpc-spring") != reported {
			t.Errorf("%s: got %q", key, got)
		}
	}
}

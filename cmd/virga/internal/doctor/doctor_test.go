package doctor

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type files map[string]string

// inFolder makes a new folder with the files the working directory.
func inFolder(t testing.TB, all files) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range all {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func run(t testing.TB, path string, flags ...string) (*Report, string) {
	t.Helper()
	report, err := Examine(t.Context(), path, flags)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := report.Print(&out); err != nil {
		t.Fatal(err)
	}
	return report, out.String()
}

// expect checks that the findings are exactly the wanted ones, each given as
// its "file:line level" and parts of its text, with | between.
func expect(t *testing.T, all files, want ...string) *Report {
	t.Helper()
	inFolder(t, all)
	report, out := run(t, ".")
	if len(report.Findings) != len(want) {
		t.Fatalf("want %d findings, got:\n%s", len(want), out)
	}
	for i, f := range report.Findings {
		got := fmt.Sprintf("%s %s: %s; fix: %s; for: %s", filepath.ToSlash(f.Origin()), f.Level, f.Message, f.Fix, strings.Join(f.Only, ", "))
		for part := range strings.SplitSeq(want[i], "|") {
			if !strings.Contains(got, part) {
				t.Errorf("%q is not in: %s", part, got)
			}
		}
	}
	return report
}

func TestMavenTokensAreNamedAndTheRestExamined(t *testing.T) {
	expect(t, files{"application.yml": `spring.profiles.active: @env@
server.port: @port@
info.version: @project.version@
info.name: "@project.name@"
ribbon.ReadTimout: 1
`}, "application.yml:1 error|Maven", "application.yml:2 error|Maven", "application.yml:3 warning|@project.version@|is an error",
		"application.yml:4 warning|@project.name@|as written", "application.yml:5 warning|ribbon.ReadTimeout")
	expect(t, files{"shop.yml": "info.version: @project.version@"}, "shop.yml:1 error|the config server refuses")
}

func one(lines ...string) files { return files{"application.properties": strings.Join(lines, "\n")} }

const (
	timeout    = ".execution.isolation.thread.timeoutInMilliseconds="
	allTimeout = "hystrix.command.default" + timeout
	experiment = `hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds: 3000
shop-user-center:
  ribbon:
    ReadTimeout: 4000
    ConnectTimeout: 3000
`
)

func TestTheExperimentGivesWhatTheManualShows(t *testing.T) {
	manual := readFile(t, docs+"doctor.md")
	inFolder(t, files{"shop-business/application.yml": experiment})
	t.Chdir("shop-business")
	report, out := run(t, ".")
	if !report.Failed() || !strings.Contains(out, "can never fire") || !strings.Contains(out, "no retry can help") {
		t.Errorf("the contradiction is missed:\n%s", out)
	}
	if !strings.Contains(manual, experiment) || !strings.Contains(manual, out) {
		t.Errorf("docs/doctor.md must show this output:\n%s", out)
	}
}

func TestBudgets(t *testing.T) {
	for name, c := range map[string]struct {
		files files
		want  []string
	}{
		"defaults":                  {one(), nil},
		"a derived timeout":         {one("ribbon.ReadTimeout=60000", "ribbon.MaxAutoRetries=2"), nil},
		"attempts that fit":         {one(allTimeout+"3000", "ribbon.ReadTimeout=1500"), nil},
		"one attempt of equal time": {one(allTimeout+"3000", "ribbon.ReadTimeout=3000", "ribbon.MaxAutoRetriesNextServer=0"), nil},
		"no command timeout":        {one(allTimeout+"3000", "ribbon.ReadTimeout=4000", "hystrix.command.default.execution.timeout.enabled=false"), nil},
		"other work's command":      {one("hystrix.command.database" + timeout + "100"), nil},
		"a value yet to come":       {one(allTimeout+"3000", "ribbon.ReadTimeout=${READ}"), nil},
		"a service's own timeout":   {one(allTimeout+"10000", "stock.ribbon.ReadTimeout=20s", "hystrix.command.stock"+timeout+"60000"), nil},
		"a placeholder's default":   {one(allTimeout+"3000", "ribbon.ReadTimeout=${READ:4s}"), []string{":2 error|4000 ms can never fire"}},
		"once for many services": {one(allTimeout+"3000", "ribbon.ReadTimeout=4000", "a.ribbon.IsSecure=true", "b.ribbon.IsSecure=true"),
			[]string{":2 error|1500 ms or less (3000 ms ÷ 2 attempts)|(2000 ms + 4000 ms) × 2 = 12000 ms"}},
		"Feign's keys": {one(allTimeout+"3000", "feign.client.config.default.readTimeout=9000"), []string{":2 error|9000 ms"}},
		"a method":     {one("ribbon.ReadTimeout=4000", "hystrix.command.Users#get(String)"+timeout+"500"), []string{":1 error|500 ms (application.properties:2)"}},
		"a method of an unknown service": {one("stock.ribbon.ReadTimeout=4000", "hystrix.command.Users#get"+timeout+"500"),
			[]string{":1 warning|for Users#get, if to stock"}},
		"running on": {one(allTimeout+"3000", "ribbon.ReadTimeout=4000", "hystrix.command.default.execution.isolation.thread.interruptOnTimeout=false"),
			[]string{":2 error|while the caller waits|thrown away"}},
		"the default read timeout": {one(allTimeout + "3000"), []string{":1 note|5000 ms|ribbon.ReadTimeout to 1500 ms"}},
		"connecting":               {one(allTimeout+"3000", "ribbon.ReadTimeout=1200", "ribbon.ConnectTimeout=3000"), []string{":3 warning|silent"}},
		"too many attempts": {one(allTimeout+"3000", "ribbon.ReadTimeout=1000", "ribbon.MaxAutoRetries=2"),
			[]string{":3 warning|only 3 of 6 attempts"}},
		"a short last attempt": {one(allTimeout+"3000", "ribbon.ReadTimeout=2000"), []string{":2 note|gets only 1000 ms"}},
		"retried writes":       {one("ribbon.OkToRetryOnAllOperations=true"), []string{":1 warning|POST|2 times"}},
		"writes and no retry":  {one("ribbon.OkToRetryOnAllOperations=true", "ribbon.MaxAutoRetriesNextServer=0"), nil},
		"outranked":            {one("stock.ribbon.ReadTimeout=100", "feign.client.config.default.read-timeout=900"), []string{":1 warning|outranks"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, c.files, c.want...) })
	}
}

func TestRoutes(t *testing.T) {
	for name, c := range map[string]struct {
		files files
		want  []string
	}{
		"specific first":      {one("zuul.routes.vip=/buy/vip/**", "zuul.routes.orders=/buy/**"), nil},
		"a catch-all is last": {one("zuul.routes.old=/**", "zuul.routes.orders=/buy/**"), nil},
		"a path yet to come":  {one("zuul.routes.a=/b/**", "zuul.routes.b.path=${B}"), []string{":2 note|route b is not checked"}},
		"shadowed": {one("zuul.prefix=/api", "zuul.routes.orders=/buy/**", "zuul.routes.vip.serviceId=billing", "zuul.routes.vip.path=/buy/vip/**"),
			[]string{":4 error|route vip (/api/buy/vip/**) is shadowed|application.properties:2|declare vip before orders"}},
		"misindented":                  {one("zuul.routes.location=/location/**", "zuul.routes.stripPrefix=false"), []string{":2 warning|zuul.routes.ID.strip-prefix or zuul.strip-prefix"}},
		"one path":                     {one("zuul.routes.a=/buy/**", "zuul.routes.b=/buy/**"), []string{":1 error|route b|same path"}},
		"ignored":                      {one("zuul.ignoredPatterns=/**/admin/**", "zuul.routes.a=/admin/**"), []string{":2 warning|/**/admin/**"}},
		"without prefix":               {one("zuul.prefix=/api", "zuul.ignoredPatterns=/orders/**,/api/x,/*/y"), []string{":2 warning|/orders/** hides nothing"}},
		"refused":                      {one("zuul.routes.a.url=forward:x"), []string{":1 error|refused at start|forward:"}},
		"refused beside a placeholder": {one("zuul.routes.a.url=forward:x", "zuul.routes.b.url=${B}"), []string{":1 error|forward:"}},
		"a URL's timeouts": {one("zuul.ignoredServices=*", "zuul.routes.a.url=http://localhost:1", "zuul.host.socketTimeoutMillis=30000", "ribbon.ReadTimeout=90000", allTimeout+"20000"),
			[]string{":3 error|30000 ms"}},
		"no retry":        {one("zuul.retryable=false", "ribbon.OkToRetryOnAllOperations=true"), nil},
		"Feign's keys":    {one("zuul.prefix=/a", "feign.client.config.default.readTimeout=1"), []string{":2 warning|only Ribbon's"}},
		"tuning no route": {one("zuul.prefix=/a", "virga.gateway.routes.b.max-body-size=1KB"), []string{":2 warning|no route of this name"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, c.files, c.want...) })
	}
}

func TestStartIsForeseen(t *testing.T) {
	const remote = "eureka.client.serviceUrl.defaultZone=http://registry.invalid/eureka/"
	for name, c := range map[string]struct {
		files files
		want  []string
	}{
		"bad values":          {one("server.port=http", "ribbon.ReadTimeout=soon"), []string{":1 error|refused at start", ":2 error|soon"}},
		"bad YAML":            {files{"application.yml": "a: 1\nb:\n\tc: 2\n"}, []string{"application.yml:3 error"}},
		"a bad server URL":    {one("spring.cloud.config.uri=config:8888"), []string{":1 error|expected a URL", ":1 note|not asked"}},
		"a Java rule":         {one("ribbon.NFLoadBalancerRuleClassName=com.acme.Rule"), []string{":1 error"}},
		"a program's rule":    {one("virga.lb.rule=newest"), []string{":1 warning|unless the program adds"}},
		"a missing file":      {one("virga.client.tls.ca-file=/no/such/ca.pem"), []string{":1 note|must exist"}},
		"half of TLS":         {one("server.ssl.enabled=true"), []string{"application.properties warning|certificate"}},
		"loopback":            {one(remote), []string{":1 warning|server.address=0.0.0.0"}},
		"not loopback":        {one(remote, "server.address=0.0.0.0"), nil},
		"no registry":         {one("eureka.instance.prefer-ip-address=true"), []string{":1 warning|no registry is in use"}},
		"an open server":      {one("eureka.server.enable-self-preservation=false", "server.address=0.0.0.0"), []string{":2 warning|without credentials"}},
		"a login yet to come": {one("virga.dashboard.services.billing.username=ops", "virga.dashboard.services.billing.password=${PASSWORD}"), nil},
		"left to the environment": {one("spring.profiles.active=${PROFILE}", "server.port=${PORT}", "server.address=${ADDRESS}", remote,
			"spring.security.user.name=ops", "spring.security.user.password=${PASSWORD}", "virga.bus.url={cipher}00ff",
			"server.ssl.certificate=${CERT}", "server.ssl.certificate-private-key=key.pem"), nil},
		"a value for placeholders": {one("eureka.host=localhost", "eureka.client.serviceUrl.defaultZone=http://${eureka.host}:8761/eureka/"), nil},
	} {
		t.Run(name, func(t *testing.T) { expect(t, c.files, c.want...) })
	}
}

func TestARepositoryIsLayeredAndSharedFilesAreSaidOnce(t *testing.T) {
	report := expect(t, files{
		"application.properties":      allTimeout + "3000\nribbon.ReadTimeout=1000\nribbon.eager-load.enabled=true\nzuul.addHostHeader=true",
		"application-eu.properties":   "ribbon.ReadTimeout=4000",
		"order-service.properties":    "",
		"order-service-eu.properties": "ribbon.ReadTimeout=900",
		"stock.yml":                   "a: 1\n---\nspring.profiles: slow\nribbon.ReadTimeout: 5000\n",
		"billing-prod.yml":            "a: 1\n",
		"team/gateway.yml":            "ribbon.ReadTimeout: 1500\n",
		"docker-compose.yml":          "{{ not configuration",
	},
		"application-eu.properties:1 error|4000 ms", "stock.yml:4 error|5000 ms", "application.properties:3 warning|slow first start")
	if want := []string{"billing", "order-service", "stock", "gateway"}; !slices.Equal(report.Applications, want) {
		t.Errorf("got %v, want %v", report.Applications, want)
	}
}

func TestAFindingInASharedFileSaysForWhom(t *testing.T) {
	expect(t, files{"application.properties": "ribbon.ReadTimeout=4000", "a.properties": allTimeout + "3000", "b.properties": ""},
		"application.properties:1 error|for: a")
}

func TestLayersAreCompared(t *testing.T) {
	expect(t, files{
		"gateway.properties": "zuul.routes.orders=/buy/**\nribbon.MaxAutoRetriesNextServer=2\nribbon.ReadTimeout=2000",
		"orders.properties":  "stock.ribbon.MaxAutoRetries=1\nstock.ribbon.ReadTimeout=1000",
	},
		"orders.properties:1 warning|3 attempts from gateway to orders × 4 from there = up to 12 requests to stock",
		"orders.properties:2 warning|may take 4000 ms|waits only 2000 ms (gateway.properties:3)")
}

func TestProjectsAreFound(t *testing.T) {
	const bad = "server.prot: 1\n"
	report := expect(t, files{
		"pom.xml": "", "settings.yml": bad,
		"a/pom.xml": "", "a/src/main/resources/bootstrap.yml": "spring.application.name: orders\n",
		"a/src/main/resources/application-prod.yml": bad, "a/src/main/resources/messages.properties": "x=\xff",
		"a/src/test/resources/application.yml": bad, "a/target/classes/application.yml": bad,
		"b/pom.xml": "", "b/src/main/resources/shared/application.yml": "a: 1\n", "b/src/main/resources/shared/stock.yml": bad,
		"c/go.mod": "", "c/sqlc.yaml": bad, "c/config/application.yml": bad, "c/third_party/x/application.yml": bad,
		"deploy/service.yaml": "{{ .Values }}",
	}, "a/src/main/resources/application-prod.yml:1", "shared/stock.yml:1", "c/config/application.yml:1")
	if want := []string{"orders", "stock", "c"}; !slices.Equal(report.Applications, want) {
		t.Errorf("got %v, want %v", report.Applications, want)
	}
}

func TestFlagsChooseTheProfileAndAddKeys(t *testing.T) {
	inFolder(t, files{"shop.yml": "ribbon.ReadTimeout: 1000\n---\nspring.profiles: prod\nribbon.ReadTimeout: 4000\n"})
	for profile, fails := range map[string]bool{"dev": false, "prod": true} {
		if report, out := run(t, "shop.yml", "--spring.profiles.active="+profile, "--"+allTimeout+"3000"); report.Failed() != fails {
			t.Errorf("under %s:\n%s", profile, out)
		}
	}
}

func TestAFolderWithoutConfigurationIsAnError(t *testing.T) {
	inFolder(t, files{"notes.txt": ""})
	for _, path := range []string{".", "missing"} {
		if _, err := Examine(t.Context(), path, nil); err == nil {
			t.Errorf("no error for %s", path)
		}
	}
}

func TestNoSecretIsShown(t *testing.T) {
	inFolder(t, one("hook.token=hunter2", "zuul.routes.a=/hook/**", "zuul.routes.b=/hook/${hook.token}", "zuul.ignoredPatterns=/${hook.token}",
		"zuul.prefix=/api", "ribbon.ReadTimeout=${hook.token}", "virga.bus.pasword=hunter2", "virga.bus.url=ftp://u:hunter2@host",
		"eureka.client.serviceUrl.defaultZone=u:hunter2@host", "spring.cloud.config.uri=http://u:hunter2@localhost:1", "virga.lb.rule=${hook.token}"))
	report, out := run(t, ".")
	data, err := json.Marshal(report)
	if len(report.Findings) < 7 || err != nil || strings.Contains(out+string(data), "hunter2") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestNothingIsDialled(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer ln.Close()
	addr := ln.Addr().String()
	inFolder(t, one("spring.config.import=configserver:http://"+addr+",consul:"+addr, "spring.cloud.consul.host="+addr, "virga.bus.url=nats://"+addr,
		"zuul.routes.a.url=http://"+addr, "spring.security.oauth2.resourceserver.jwt.issuer-uri=http://"+addr))
	if report, out := run(t, "."); report.Failed() || !strings.Contains(out, "not asked") {
		t.Error(out)
	}
	own, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer own.Close()
	first, err := ln.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	if first.RemoteAddr().String() != own.LocalAddr().String() {
		t.Error("the doctor made a connection")
	}
}

func BenchmarkExamine(b *testing.B) {
	for name, line := range map[string]string{
		"own": "shop.item%d.price=1", "unknown": "hystrix.command.default.key%d=1", "misspelt": "s%d.ribbon.ReadTimout=1",
		"services": "s%d.ribbon.ReadTimeout=1", "commands": "hystrix.command.Api#m%d" + timeout + "1", "routes": "zuul.routes.r%d=/r%[1]d/**",
	} {
		for _, n := range []int{1000, 10_000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				lines := make([]string, n)
				for i := range lines {
					lines[i] = fmt.Sprintf(line, i)
				}
				inFolder(b, one(lines...))
				for b.Loop() {
					run(b, ".")
				}
			})
		}
	}
}

func TestUnenforcedProtectionIsAnErrorWhereItIsNotEnforced(t *testing.T) {
	inFolder(t, map[string]string{
		"application.yml": "spring.security.oauth2.resourceserver.jwt.issuer-uri: http://127.0.0.1:1",
		"gateway.yml":     "zuul.prefix: /api",
		"edge.yml":        "spring.cloud.gateway.routes: [{id: a, uri: 'lb://stock', predicates: Path=/**, filters: [Auth]}]",
		"stock.yml":       "server.port: 8001",
	})
	report, out := run(t, ".")
	var got []string
	for _, f := range report.Findings {
		got = append(got, fmt.Sprint(f.Level, " ", f.Key, " ", f.Only))
	}
	want := []string{"error spring.cloud.gateway.routes[0].filters[0] []", "note spring.security.oauth2.resourceserver.jwt.issuer-uri [stock]"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q:\n%s", got, out)
	}
}

func TestABrokersKeysAreExaminedOnlyIfItCarriesTheBus(t *testing.T) {
	const on = "spring.cloud.bus.enabled=true"
	broker := strings.Join([]string{"spring.rabbitmq.host=mq", "spring.rabbitmq.ssl.enabled=true", "spring.rabbitmq.ssl.trust-store=ca.jks",
		"spring.rabbitmq.stream.virtual-host=v", "spring.kafka.consumer.security.protocol=SSL"}, "\n")
	const unused = "note|only for the bus|fix: ;"
	const noBus = "note|only for the bus|rabbitmq.Module()"
	expect(t, one(broker), noBus, noBus, noBus, noBus, noBus)
	expect(t, one(broker, on), "application.properties:3 error|virga.bus.tls.ca-file", "application.properties:4 "+unused, "application.properties:5 "+unused)
	expect(t, one(broker, on, "virga.bus.tls.ca-file=ca.pem", "spring.cloud.stream.default-binder=rabbit"),
		"application.properties:4 "+unused, "application.properties:5 "+unused)
}

package bus

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

// A fleet is Java and Go services on one broker, all with the same keys for it.
type fleet struct {
	module service.Module
	keys   []string

	virga             string // the command
	repo              string // the config server's folder
	config, dashboard string // URLs
	ledger            *platform.Member
	java              map[string]*spring.App // by name
	probe             *member                // sends the tests' own events
}

type priceChanged struct {
	SKU   string `json:"sku"`
	Cents int    `json:"cents"`
}

func prices(b *bus.Bus) bus.Topic[priceChanged] {
	return bus.NewTopic[priceChanged](b, "PriceChangedEvent")
}

func flags(keys ...[]string) []string {
	all := slices.Concat(keys...)
	for i := range all {
		all[i] = "--" + all[i]
	}
	return all
}

func startFleet(t *testing.T, module service.Module, keys []string) *fleet {
	f := &fleet{module: module, keys: keys, virga: testkit.BuildVirga(t), repo: t.TempDir(), java: map[string]*spring.App{}}
	for name, g := range map[string]spring.Generation{"cart": spring.Boot3, "stock": spring.Boot4} {
		f.java[name] = g.Start(t, "app", append(slices.Clip(keys), "spring.application.name="+name, "spring.profiles.active=eu,prod",
			"spring.cloud.config.enabled=false", "logging.level.org.apache.kafka=warn", "spring.cloud.config.server.monitor.github.webhook-secret="+hookSecret,
			"spring.cloud.bus.trace.enabled=true", "management.endpoints.web.exposure.include=busrefresh")...)
	}
	f.probe = join(t, module, bus.Settings{ID: bus.NewID("probe", 0)}, keys...)
	f.settle(t)

	f.commit(t)
	f.config = f.serve(t, "config serve", "spring.profiles.active=native", "spring.cloud.config.server.native.search-locations="+f.repo,
		"virga.config.server.webhook-secret="+hookSecret)
	registry := f.serve(t, "registry", "spring.cloud.bus.refresh.enabled=false")
	eureka := "eureka.client.service-url.defaultZone=" + registry + "/eureka/"
	f.dashboard = f.serve(t, "dashboard", eureka, "spring.cloud.bus.refresh.enabled=false")

	app := service.App{Name: "ledger", Modules: []service.Module{module}, Build: func(*service.Service) (http.Handler, error) {
		return http.NotFoundHandler(), nil
	}}
	var err error
	f.ledger, err = platform.Start(t.Context(), app, flags(keys, []string{"server.port=0", eureka, "spring.config.import=configserver:" + f.config}), io.Discard)
	must(t, err)
	t.Cleanup(f.ledger.Kill)
	return f
}

func (f *fleet) command(t *testing.T, words string, keys ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), f.virga, append(strings.Fields(words), flags(f.keys, []string{"spring.cloud.bus.enabled=true"}, keys)...)...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}
	return cmd
}

// serve runs one of virga's servers, and returns its URL.
func (f *fleet) serve(t *testing.T, words string, keys ...string) string {
	addr := testkit.FreeAddr(t)
	spring.Run(t, f.command(t, words, append(keys, "server.port="+portOf(addr))...), `(?s)"connected to the bus".*listening`)
	return "http://" + addr
}

// commit changes ledger's configuration, and returns a test of whether it has the change.
func (f *fleet) commit(t *testing.T) (arrived func() bool) {
	value := rand.Text()
	write(t, f.repo, "ledger.properties", "motto="+value)
	return func() bool {
		p, _ := f.ledger.Config().Snapshot().Lookup("motto")
		return p.Value == value
	}
}

func (f *fleet) journal(name string) string {
	_, body := testkit.Answer(http.Get(f.java[name].URL + "/journal"))
	return body
}

// settle returns once the Java services have handled all that the broker had. It
// repeats its marker, since one that is still connecting would miss it.
func (f *fleet) settle(t *testing.T) {
	t.Helper()
	marker, sent := rand.Text(), time.Time{}
	for name := range f.java {
		eventually(t, name+" to receive an event", func() bool {
			if time.Since(sent) > time.Second {
				_ = prices(f.probe.Bus).Publish(t.Context(), "", priceChanged{SKU: marker})
				sent = time.Now()
			}
			return strings.Contains(f.journal(name), marker)
		})
	}
}

// refreshes returns how often each Java service has refreshed.
func (f *fleet) refreshes(t *testing.T) map[string]int {
	t.Helper()
	f.settle(t)
	counts := map[string]int{}
	for name := range f.java {
		counts[name] = strings.Count(f.journal(name), "refreshed")
	}
	return counts
}

// expectRefresh checks that send refreshes ledger, and each of the named Java
// services once.
func (f *fleet) expectRefresh(t *testing.T, send func(), names ...string) {
	t.Helper()
	want, arrived := f.refreshes(t), f.commit(t)
	for _, name := range names {
		want[name]++
	}
	send()
	eventually(t, "ledger to refresh", arrived)
	for _, name := range names {
		eventually(t, name+" to refresh", func() bool { return strings.Count(f.journal(name), "refreshed") >= want[name] })
	}
	if got := f.refreshes(t); !maps.Equal(got, want) {
		t.Errorf("the Java services have refreshed %v times, want %v", got, want)
	}
}

func post(t *testing.T, url, body string, header ...string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	must(t, err)
	req.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	if status, answer := testkit.Answer(http.DefaultClient.Do(req)); status/100 != 2 {
		t.Fatalf("POST %s: %d %s", url, status, answer)
	}
}

const hookSecret = "hook-s3cret"

// push sends the hook that GitHub would for a commit that changes files.
func push(t *testing.T, server string, files ...string) {
	t.Helper()
	body := `{"commits":[{"added":[],"removed":[],"modified":["` + strings.Join(files, `","`) + `"]}]}`
	signature := hmac.New(sha256.New, []byte(hookSecret))
	signature.Write([]byte(body))
	post(t, server+"/monitor", body, "X-GitHub-Event", "push", "X-Hub-Signature-256", "sha256="+hex.EncodeToString(signature.Sum(nil)))
}

// An inbox keeps the events that a Go instance receives.
type inbox struct {
	mu     sync.Mutex
	events []priceChanged
}

func subscribe(t *testing.T, b *bus.Bus) *inbox {
	in := new(inbox)
	stop, err := prices(b).Subscribe(func(_ context.Context, _ bus.Event, p priceChanged) {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.events = append(in.events, p)
	})
	must(t, err)
	t.Cleanup(stop)
	return in
}

func (in *inbox) has(p priceChanged) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Contains(in.events, p)
}

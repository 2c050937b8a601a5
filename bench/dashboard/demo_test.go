package dashboard

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/virga/virga/internal/test/testkit"
)

// binaries is the folder of the virga command, which the tests share.
var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "virga-dashboard-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaries)
	m.Run()
}

func buildVirga(t testing.TB) string {
	program := filepath.Join(binaries, "virga")
	build := exec.Command("go", "build", "-o", program, "./cmd/virga")
	build.Dir = filepath.Join("..", "..")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

// runVirga runs a command until the test ends. The function returned waits for a pattern
// in its output, and returns the first group.
func runVirga(t *testing.T, args ...string) func(pattern string) string {
	output := new(testkit.Log)
	cmd := exec.Command(buildVirga(t), args...)
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if cmd.Process.Signal(os.Interrupt) != nil {
			_ = cmd.Process.Kill()
		}
		_ = cmd.Wait()
		t.Log(output)
	})
	return func(pattern string) string {
		t.Helper()
		var match []string
		testkit.Eventually(t, pattern, func() bool {
			match = regexp.MustCompile(pattern).FindStringSubmatch(output.String())
			return match != nil
		})
		return match[1]
	}
}

func TestANewcomerWatchesABreakerOpenAndClose(t *testing.T) {
	b := open(t, "about:blank")
	scale, calm := "0.2", 1
	if *screenshots != "" {
		scale, calm = "1", 12 // for charts with something in them
	}
	printed := runVirga(t, "demo", "--serve", "--server.port=0", "--scale", scale, "--management.metrics.tags.team=blue")
	b.do(chromedp.Navigate(printed(`(?m)^\s*(http://\S+)\n`)))
	b.shows("h1", "Nothing is wrong")
	b.shows(".stat dt", "Calls/s, all hops")
	b.shows(".circuits .name", "Users#Get")
	b.awaitUpdates(calm)
	b.inspect("healthy")

	userCentre := eval[string](b, `document.querySelector(".caption").title`)
	if _, page := testkit.Answer(http.Get("http://" + userCentre + "/actuator/prometheus")); !strings.Contains(page, `team="blue"`) {
		t.Error("a management key did not reach the shop")
	}
	b.click(`[data-control="instances/1/slow"]`)
	b.keepsShowing(".problems", "1 of 3 instances of shop-user-center is slow or failing"+userCentre, 5)
	b.inspect("slow")

	b.click("#next")
	b.shows("#next", "Heal all three")
	eval[bool](b, `document.querySelector("#next").dispatchEvent(new MouseEvent("click", {detail: 2}))`)
	b.shows(".circuits .badge", "Open")
	b.shows(".steps [aria-current]", "Heal")
	b.shows(".problems", "Circuit Users#Get is open in shop-business")
	b.shows(".call .why", "The circuit was open")
	b.shows(".call .limit", "deadline 1 s")
	b.awaitUpdates(2)
	b.inspect("open")
	b.click("#next")
	b.shows("h1", "Nothing is wrong")

	b.click(`[data-control="instances/2/kill"]`)
	b.shows(".problems", "1 of 3 instances of shop-user-center has stopped answering")
	b.click(`[data-control="coupons/new"]`)
	b.shows("#offer", "from the new one")
	b.click(`[data-control="coupons/broken"]`)
	b.shows(".problems", "shop-business refused its new configuration")
	b.shows("#refused", "refused the typo")
	b.do(chromedp.EmulateViewport(1366, 768))
	if bottom := eval[float64](b, `scrollTo(0, 0), document.querySelector("#offer").getBoundingClientRect().bottom`); bottom > 768 {
		t.Errorf("the coupon's result ends at %v, below a laptop's screen", bottom)
	}
	b.inspect("ailing")

	for _, page := range []struct{ fragment, title, selector, text string }{
		{"services", "Services", "td", "zone-a, zone-b, zone-c"},
		{"service?service=shop-user-center", "shop-user-center", "td", "Not answering"},
		{"circuits", "Circuits", "td", "Users#Get"},
		{"calls", "Calls", ".call", "timed out"},
		{"config", "Configuration", "pre", `"ture"`},
		{"routes", "Routes", "td", "/shop/**"},
		{"experiment", "The timeout experiment", ".run .badge", "real user"},
	} {
		b.visit("/"+page.fragment, page.title)
		b.shows(page.selector, page.text)
		name, _, _ := strings.Cut(page.fragment, "?")
		b.inspect(name)
	}
	b.shows(".run .flag", "retry at")
	if bars := eval[[]int](b, `[...document.querySelectorAll(".run")].map((run) => run.querySelectorAll(".lane:not(.scale)").length)`); fmt.Sprint(bars) != "[3 2 3]" {
		t.Errorf("the experiment's timelines have %v rows", bars)
	}

	b.visit("/calls", "Calls")
	b.click(`.when a[href*="kind="]`)
	b.shows(".holds .call", "Caller")
	b.inspect("kind")
}

func TestTheDashboardOfVirgaDev(t *testing.T) {
	b, repo := open(t, "about:blank"), t.TempDir()
	shared := filepath.Join(repo, "application.yml")
	write(t, shared, "shop.delay: soon")
	// With the build in the cache, the wait below is only for the start.
	folder := filepath.Join("..", "..", "examples", "shop-user-center")
	build := exec.Command("go", "build", "-o", filepath.Join(repo, ".program"))
	build.Dir = folder
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	printed := runVirga(t, "dev", folder, "--config-repo", repo, "--spring.security.user.password=hunter2", "--virga.dashboard.interval=200",
		"--registry-port=0", "--bus-port=0", "--config-port=0", "--gateway-port=0", "--dashboard-port=0")
	for server, want := range map[string]string{"gateway": "This is the gateway", "config": "This is the config server", "dashboard": ""} {
		status, body := testkit.Answer(http.Get(printed(server + `\W+ready at (http://[\d.:]+)`)))
		if !strings.Contains(body, want) || (status == http.StatusUnauthorized) != (server == "dashboard") {
			t.Errorf("the root of the %s answers %d %q", server, status, body)
		}
	}
	b.do(chromedp.Navigate("http://user:hunter2@" + printed(`dashboard\W+ready at http://([\d.:]+)`)))
	b.shows(".problems", "shop-user-center cannot start")
	b.click(".problems a")
	b.shows("pre.error", `"soon"`)
	b.inspect("dev")
	write(t, shared, "shop.delay: 1")
	b.visit("/overview", "Nothing is wrong")
}

package dashboard

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func buildVirga(t testing.TB) string {
	program := filepath.Join(t.TempDir(), "virga")
	build := exec.Command("go", "build", "-o", program, "./cmd/virga")
	build.Dir = filepath.Join("..", "..")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

func serveDemo(t *testing.T, args ...string) (url string) {
	cmd := exec.Command(buildVirga(t), append([]string{"demo", "--serve", "--server.port=0"}, args...)...)
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if cmd.Process.Signal(os.Interrupt) != nil {
			_ = cmd.Process.Kill()
		}
		_ = cmd.Wait()
	})
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if url = strings.TrimSpace(lines.Text()); strings.HasPrefix(url, "http://") {
			return url
		}
	}
	t.Fatal("the demo printed no URL")
	return ""
}

func TestANewcomerWatchesABreakerOpenAndClose(t *testing.T) {
	b := open(t, "about:blank")
	scale, calm := "0.2", 1
	if *screenshots != "" {
		scale, calm = "1", 12 // for charts with something in them
	}
	b.do(chromedp.Navigate(serveDemo(t, "--scale", scale)))
	b.shows("h1", "Nothing is wrong")
	b.shows(".circuits .name", "Users#Get")
	b.awaitUpdates(calm)
	b.inspect("healthy")

	b.click("#next")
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
	if bars := eval[[]int](b, `[...document.querySelectorAll(".run")].map((run) => run.querySelectorAll(".lane:not(.scale)").length)`); fmt.Sprint(bars) != "[3 2 3]" {
		t.Errorf("the experiment's timelines have %v rows", bars)
	}

	b.visit("/calls", "Calls")
	b.click(".when a")
	b.shows(".holds .call", "Caller")
	b.inspect("kind")
}

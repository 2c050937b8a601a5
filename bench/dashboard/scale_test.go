package dashboard

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/virga/virga/internal/platform/proc"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka"
	"github.com/virga/virga/registry/eureka/server"
)

const services, instancesEach = 200, 10

var pages = [][2]string{{"overview", "attention"}, {"services", "Services"}, {"circuits", "Circuits"}, {"calls", "Calls"}, {"config", "Configuration"}}

func serviceName(i int) string { return fmt.Sprintf("service-%03d", i%services) }

// A simulation is a fleet of which each service calls three others, and every
// twentieth fails to. Each instance has a port of its own, in a real registry.
type simulation struct {
	began     time.Time
	addrs     [services][]string
	serviceAt map[string]int
}

func simulate(t testing.TB) (registryURL string) {
	registryServer, err := server.New(server.Settings{}, server.Options{})
	if err != nil {
		t.Fatal(err)
	}
	front := httptest.NewServer(registryServer)
	t.Cleanup(front.Close)
	t.Cleanup(registryServer.Close)
	registrar, err := eureka.New(eureka.Settings{URLs: []string{front.URL + "/eureka/"}, Instance: eureka.InstanceSettings{LeaseDuration: time.Hour}}, eureka.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer registrar.Close()

	s := &simulation{began: time.Now(), serviceAt: map[string]int{}}
	all := &http.Server{Handler: s}
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	t.Cleanup(func() { _ = all.Close() })
	for n := range services * instancesEach {
		ln, i := testkit.Listen(t), n/instancesEach
		addr := ln.Addr().(*net.TCPAddr)
		s.addrs[i], s.serviceAt[addr.String()] = append(s.addrs[i], addr.String()), i
		inst := registry.Instance{ID: addr.String(), Service: serviceName(i), Host: "127.0.0.1", Port: addr.Port, Zone: fmt.Sprint("zone-", n%3)}
		if err := registrar.Register(t.Context(), inst); err != nil {
			t.Fatal(err)
		}
		defer serving.Go(func() { _ = all.Serve(ln) }) // once every address is known
	}
	return front.URL + "/eureka/"
}

func (s *simulation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i, now := s.serviceAt[r.Host], time.Now()
	calls := now.Sub(s.began).Milliseconds() / 50
	answer := telemetry.Instance{Started: s.began, Now: now, Seq: uint64(calls), Health: telemetry.Health{Status: "UP"}, Config: telemetry.Config{Version: "3f9a1c07", Changed: s.began}}
	for n, callee := range []int{(i + 1) % services, (i + 7) % services, (i + 20) % services} {
		called := telemetry.Service{Name: serviceName(callee), Calls: uint64(calls)}
		for _, addr := range s.addrs[callee] {
			called.Peers = append(called.Peers, telemetry.Peer{ID: addr, Address: addr, Zone: "zone-1", Latency: 12.5, Picks: uint64(calls)})
		}
		c := telemetry.Circuit{
			Name: fmt.Sprint("API", callee, "#Get"), Group: called.Name, State: "closed", Window: 10_000, Waited: telemetry.Millis(12 * calls),
			Total: telemetry.Counts{Calls: calls, Success: calls}, Rolling: telemetry.Counts{Calls: 200}, Latency: telemetry.Latency{Mean: 12, P50: 10, P99: 40},
		}
		if i%20 == 0 && n != 1 {
			c.State, c.Total.Timeout, called.Failures = "open", calls, uint64(calls)
			answer.Calls = append(answer.Calls, telemetry.Call{
				ID: uint64(calls*3) + uint64(n), Count: 1, Service: called.Name, Command: c.Name, Start: now, Duration: 1000, Deadline: 1000,
				Outcome: telemetry.TimedOut, Cause: "no answer within the command's timeout of 1s", Fallback: telemetry.FallbackAnswered,
				Attempts: []telemetry.Attempt{{Instance: s.addrs[callee][0], Duration: 600, Outcome: "timed out"}, {Instance: s.addrs[callee][1], Start: 600, Duration: 400, Outcome: "timed out"}},
			})
		}
		answer.Services, answer.Circuits = append(answer.Services, called), append(answer.Circuits, c)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}

// watchLargeFleet opens the page of a "virga dashboard" that has read all of it.
func watchLargeFleet(t testing.TB) (tab, *proc.Process) {
	b := open(t, "about:blank")
	cmd := exec.Command(buildVirga(t), "dashboard", proc.JSONLog, "--server.port=0", "--virga.dashboard.timeout=20s", "--eureka.client.service-url.defaultZone="+simulate(t))
	dashboard, err := proc.Start(t.Context(), "dashboard", cmd, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(dashboard.Kill)
	b.do(chromedp.Navigate(dashboard.URL()))
	b.shows(".stats", "2,000 of 2,000")
	b.shows(".headline", "Across every registered instance")
	return b, dashboard
}

// lastAnswer returns the size of the page's latest update, decoded and as sent.
func (b tab) lastAnswer() (decoded, sent float64) {
	sizes := eval[[2]float64](b, `new Promise((done) => new PerformanceObserver((list) => {
		const e = list.getEntries().at(-1);
		done([e.decodedBodySize, e.encodedBodySize]);
	}).observe({type: "resource"}))`)
	return sizes[0], sizes[1]
}

// Time depends on the machine, so the test bounds the work that takes it.
func TestALargeFleetMakesNoLargePage(t *testing.T) {
	b, _ := watchLargeFleet(t)
	b.shows("h1", "20 problems")
	for _, page := range pages {
		b.visit("/"+page[0], page[1])
		size, _ := b.lastAnswer()
		if elements := eval[int](b, `document.querySelectorAll("*").length`); elements > 4000 || size > 200<<10 {
			t.Errorf("%s has %d elements, and an update of %.0f bytes", page[0], elements, size)
		}
		b.inspect("large-" + page[0])
	}
	b.visit("/services", "Services")
	b.click(".more button")
	b.shows(".more", "Showing 100 of 200")
	b.filter("service-199")
	b.shows("tbody tr:only-child", "service-199")
	b.click("td a.name")
	b.shows("tbody tr:nth-child(10)", "Up")
	b.inspect("large-service")
}

// BenchmarkLargeFleet reports what each page's updates cost the browser, once
// histories are full, and what watching costs the dashboard. It takes three
// minutes, and reads /proc.
func BenchmarkLargeFleet(b *testing.B) {
	page, dashboard := watchLargeFleet(b)
	read := func(file string) string {
		text, err := os.ReadFile(fmt.Sprint("/proc/", dashboard.Pid(), "/", file))
		if err != nil {
			b.Skip(err)
		}
		return string(text)
	}
	number := func(text string) float64 {
		n, _ := strconv.ParseFloat(text, 64)
		return n
	}
	cpuSeconds := func() float64 {
		fields := strings.Fields(read("stat"))
		return (number(fields[13]) + number(fields[14])) / 100
	}
	began, used := time.Now(), cpuSeconds()
	for range 12 {
		page.awaitUpdates(10)
	}
	for _, p := range pages {
		page.visit("/"+p[0], p[1])
		times := slices.Sorted(slices.Values(page.awaitUpdates(9)))
		decoded, sent := page.lastAnswer()
		b.Logf("%-8s %5.1f KB an update (%4.1f KB sent), drawn in %4.1f ms (median), %4.1f ms (worst)", p[0], decoded/1000, sent/1000, times[len(times)/2], times[len(times)-1])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*(cpuSeconds()-used)/time.Since(began).Seconds(), "%core")
	b.ReportMetric(number(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(read("status"))[1])/1024, "peak-MiB")
}

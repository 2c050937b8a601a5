//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/test/testkit"
)

var everyFault = flag.Bool("every-fault", false, "show the dashboard each fault by itself, and hold it to 5 s")

// An overview reads the first page of a dashboard that watches a fleet.
type overview struct {
	*fleet
	t   *testing.T
	url string
	// bound is how long it may take to name a fault, and hold how long it must go on.
	bound, hold time.Duration
}

// The short run has each kind of fault and each part, some at the same time. A busy machine
// must not fail it, so it leaves the bound on time to the run with -every-fault.
func TestTheOverviewNamesEachFault(t *testing.T) {
	testkit.Slow(t, "runs a fleet of processes")
	o := watchFleet(t)
	rounds := [][]string{
		{"push a good configuration"},
		{"kill shop-user-center", "slow shop-business", "black-hole link from gateway to registry", "slow bus", "push broken YAML"},
		{"freeze registry", "cut link to shop-user-center", "black-hole link to config-server", "black-hole link from config-server to bus"},
		{"restart gateway", "push a bad value"},
	}
	if *everyFault {
		o.bound, o.hold, rounds = 5*time.Second, 4*time.Second, nil
		for _, f := range catalogue() {
			rounds = append(rounds, []string{f.name})
		}
	}
	o.awaitCalm()
	for _, names := range rounds {
		var faults sync.WaitGroup
		for _, f := range chosen(names) {
			faults.Go(func() { o.observe(f) })
		}
		faults.Wait()
		o.awaitCalm()
	}
}

// watchFleet starts a fleet under a light load, and a dashboard on its defaults.
func watchFleet(t *testing.T) *overview {
	dir := t.TempDir()
	file, err := os.Create(filepath.Join(dir, "fleet.log"))
	if err != nil {
		t.Fatal(err)
	}
	ctx, abort := context.WithCancelCause(t.Context())
	f := &fleet{dir: dir, abort: abort, log: log.New(file, "", log.Lmicroseconds), options: options{registry: eureka, plain: true, transfer: time.Second}}
	var calling sync.WaitGroup
	t.Cleanup(func() {
		abort(nil)
		calling.Wait()
		f.close()
		_ = file.Close()
	})
	// A healed instance is rightly a problem for as long as it is ejected.
	f.keys = []string{"--virga.lb.ejection.duration=1s", "--virga.lb.ejection.max-duration=1s"}
	if err := f.start(ctx); err != nil {
		t.Fatal(err)
	}
	// The campaign's own load has a route that always fails, which is no healthy fleet.
	l := newLoad(f)
	calling.Go(func() {
		for sleep(ctx, 100*time.Millisecond) == nil {
			calling.Go(func() { l.call(ctx, get, l.getAccount(0)) })
		}
	})

	urls := func(p part, format string) string {
		var all []string
		for _, m := range f.members[p] {
			all = append(all, fmt.Sprintf(format, m.addr))
		}
		return strings.Join(all, ",")
	}
	dashboard, err := platform.Start(ctx, servers.Dashboard(nil), platform.Flags(map[string]string{
		"server.port": "0", "eureka.client.service-url.defaultZone": urls(registry, "http://%s/eureka/"),
		"virga.dashboard.servers.bus": urls(bus, "nats://%s"), "virga.dashboard.servers.config": urls(config, "http://%s"),
	}), file)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(dashboard.Kill)
	return &overview{fleet: f, t: t, url: dashboard.URL(), bound: 30 * time.Second, hold: 1500 * time.Millisecond}
}

// problems returns each as "title: detail".
func (o *overview) problems() (all []string) {
	var view struct {
		Totals   struct{ Up int }
		Problems struct {
			Items []struct{ Title, Detail string }
		}
	}
	_, body, err := o.request(o.t.Context(), http.MethodGet, o.url+"/api/view?limit=50", nil)
	if err == nil {
		err = json.Unmarshal(body, &view)
	}
	if err != nil {
		return []string{err.Error()}
	}
	for _, p := range view.Problems.Items {
		all = append(all, p.Title+": "+p.Detail)
	}
	if all == nil && view.Totals.Up != len(o.services()) {
		all = []string{fmt.Sprint("no problem, but ", view.Totals.Up, " instances are up")}
	}
	return all
}

// awaitCalm waits until the Overview has shown no problem for a while.
func (o *overview) awaitCalm() {
	var last []string
	troubled := time.Now()
	if _, err := await(o.t.Context(), maxWait, func() error {
		if problems := o.problems(); problems != nil {
			troubled, last = time.Now(), problems
		}
		if time.Since(troubled) < o.hold {
			return fmt.Errorf("a healthy fleet has the problems %q", last)
		}
		return nil
	}); err != nil {
		o.t.Fatal(err)
	}
}

// naming returns what the Overview must say of a fault, or nil if that is nothing.
func naming(s step, m *member) *regexp.Regexp {
	name := func(p part) string {
		return cmp.Or(map[part]string{registry: "the registry", config: "the config server", bus: "the bus"}[p], string(p))
	}
	addr := m.addr
	if l := m.inboundLink(); l != nil {
		addr = l.addr
	}
	var says string
	switch kind, _, _ := strings.Cut(s.name, " "); {
	case s.name == "push a good configuration":
		return nil
	case s.name == "push a bad value":
		return regexp.MustCompile(`refused (its|their) new configuration: .*ribbon.ReadTimeout`)
	case s.name == "push broken YAML":
		return regexp.MustCompile(`cannot get (its|their) new configuration: .*` + configFile)
	case strings.HasSuffix(s.name, peerLinks):
		return regexp.MustCompile(`of the registry cannot reach its peers: ` + addr)
	case s.about != s.victim:
		says = "cannot reach " + name(s.about)
	case kind == "slow":
		says = "is stalling"
	default:
		says = "(does not answer|has stopped answering|has no instance left)"
	}
	if sizes[s.victim] == 1 {
		return regexp.MustCompile("^" + name(s.victim) + " " + says)
	}
	return regexp.MustCompile(fmt.Sprintf("^1 of %d instances of %s %s: %s", sizes[s.victim], name(s.victim), says, addr))
}

// observe applies a fault, checks what the Overview says of it, and heals it.
func (o *overview) observe(f fault) {
	s, ctx := step{fault: f, hold: time.Millisecond}, o.t.Context()
	heal, err := s.apply(ctx, o.fleet, s)
	if err != nil {
		o.t.Errorf("%s: %v", f.name, err)
		return
	}
	var slowing sync.WaitGroup
	var done atomic.Bool
	slowing.Go(func() {
		for f.impact == slowed && !done.Load() && heal() == nil { //nolint:revive // each call slows it for one period
		}
	})
	o.expect(s, naming(s, s.member(o.fleet)))
	done.Store(true)
	slowing.Wait()
	err = heal()
	if strings.HasPrefix(f.name, "push ") && o.repo.bad {
		err = cmp.Or(err, o.push(ctx, ""))
	}
	if err != nil {
		o.t.Errorf("%s: %v", f.name, err)
	}
}

func (o *overview) expect(s step, want *regexp.Regexp) {
	ctx := o.t.Context()
	check := func() error {
		problems := o.problems()
		switch {
		case want == nil && problems == nil, want != nil && slices.ContainsFunc(problems, want.MatchString):
			return nil
		case s.name == "restart "+string(s.victim) && s.member(o.fleet).inboundLink() != nil && !slices.ContainsFunc(problems, isProblem):
			return nil // one of several instances has deregistered, which is no fault
		}
		return fmt.Errorf("want %v, got %q", want, problems)
	}
	took, err := await(ctx, o.bound, check)
	if err != nil || took > o.bound {
		o.t.Errorf("%s, after %v: %v", s.name, took, err)
		return
	}
	o.t.Logf("%-50s %.1f s", s.name, took.Seconds())
	for end := time.Now().Add(o.hold); time.Now().Before(end) && sleep(ctx, 100*time.Millisecond) == nil; {
		if err := check(); err != nil {
			o.t.Errorf("%s is no longer named: %v", s.name, err)
			return
		}
	}
}

func isProblem(text string) bool { return !strings.HasPrefix(text, "no problem") }

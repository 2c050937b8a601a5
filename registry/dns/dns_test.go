package dns_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/dns"
	"github.com/virga/virga/registry/static"
)

// A follower keeps what Follow reports.
type follower struct {
	t       *testing.T
	log     testkit.Log
	latest  atomic.Pointer[[]registry.Instance]
	updates atomic.Int64
}

func follow(t *testing.T, list string) *follower {
	t.Helper()
	listed, err := static.Parse("stock", list)
	if err != nil {
		t.Fatal(err)
	}
	f := &follower{t: t}
	var running sync.WaitGroup
	running.Go(func() {
		options := dns.Options{Interval: 10 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(&f.log, nil))}
		dns.Follow(t.Context(), listed, options, func(instances []registry.Instance) {
			f.updates.Add(1)
			f.latest.Store(&instances)
		})
	})
	t.Cleanup(running.Wait)
	return f
}

// await waits for the instances, each written as address/name/weight.
func (f *follower) await(want ...string) {
	f.t.Helper()
	testkit.Eventually(f.t, fmt.Sprint(want), func() bool {
		latest := f.latest.Load()
		if latest == nil {
			return false
		}
		var got []string
		for _, inst := range *latest {
			got = append(got, fmt.Sprint(inst.Addr(), "/", inst.ServerName, "/", inst.Weight))
		}
		return slices.Equal(got, want)
	})
}

func (f *follower) awaitLog(text string) {
	f.t.Helper()
	testkit.Eventually(f.t, text, func() bool { return strings.Contains(f.log.String(), text) })
}

func TestANameIsFollowedAsItChanges(t *testing.T) {
	t.Parallel()
	publish("changes.test", "127.0.0.3", "127.0.0.2")
	f := follow(t, "localhost:1,changes.test:80,127.0.0.9:2")
	f.await("localhost:1//0", "127.0.0.2:80/changes.test/0", "127.0.0.3:80/changes.test/0", "127.0.0.9:2//0")
	if got := (*f.latest.Load())[1]; got.ID != "127.0.0.2:80" || got.Service != "stock" {
		t.Errorf("instance = %+v", got)
	}
	publish("changes.test", "::1")
	f.await("localhost:1//0", "[::1]:80/changes.test/0", "127.0.0.9:2//0")
	zone.Delete("changes.test.")
	f.await("localhost:1//0", "changes.test:80//0", "127.0.0.9:2//0")
	if n := f.updates.Load(); n > 5 { // a change may fall between the A and the AAAA query
		t.Errorf("%d updates for three states", n)
	}
}

func TestTheLastAnswerIsKeptWhileDNSFails(t *testing.T) {
	t.Parallel()
	for name, failure := range map[string]records{
		"away.test": away,
		"half.test": {addrs: []string{"::1"}, failing: []dnsmessage.Type{dnsmessage.TypeA}},
	} {
		publish(name, "127.0.0.2", "127.0.0.3")
		f := follow(t, name)
		f.await("127.0.0.2:80/"+name+"/0", "127.0.0.3:80/"+name+"/0")
		zone.Store(name+".", failure)
		f.awaitLog("keeping its last addresses")
		f.await("127.0.0.2:80/"+name+"/0", "127.0.0.3:80/"+name+"/0")
		publish(name, "127.0.0.4")
		f.await("127.0.0.4:80/" + name + "/0")
		if log := f.log.String(); strings.Count(log, "WARN") != 1 || !strings.Contains(log, "answers again") {
			t.Errorf("log:\n%s", log)
		}
	}
}

func TestAFailingNameCostsTheOthersNothing(t *testing.T) {
	t.Parallel()
	zone.Store("bad.test.", away)
	publish("good.test", "127.0.0.2")
	follow(t, "bad.test,good.test").await("bad.test:80//0", "127.0.0.2:80/good.test/0")
}

func TestNamesThatShareAnAddressStayApart(t *testing.T) {
	t.Parallel()
	publish("east.test", "127.0.0.2")
	publish("west.test", "127.0.0.2")
	follow(t, "east.test,west.test").await("127.0.0.2:80/east.test/0", "west.test:80//0")
}

func TestSRVRecordsGivePortsAndWeights(t *testing.T) {
	t.Parallel()
	publish("a.srv.test", "127.0.0.2")
	publish("b.srv.test", "127.0.0.3", "127.0.0.4")
	publish("spare.srv.test", "127.0.0.5")
	zone.Store("_http._tcp.srv.test.", records{srv: []dnsmessage.SRVResource{
		srv(1, 3, 81, "a.srv.test"), srv(1, 1, 82, "b.srv.test"), srv(1, 1, 83, "gone.srv.test"), srv(2, 1, 84, "spare.srv.test"),
	}})
	f := follow(t, "_http._tcp.srv.test")
	all := []string{"127.0.0.2:81/srv.test/3", "127.0.0.3:82/srv.test/1", "127.0.0.4:82/srv.test/1"}
	f.await(all...)
	zone.Store("b.srv.test.", away)
	f.awaitLog("keeping its last addresses")
	f.await(all...)
	zone.Delete("_http._tcp.srv.test.")
	f.await()
}

// 4,000 A records are about as many as fit in a DNS message.
func TestAnAnswerTooLargeForUDPIsReadWhole(t *testing.T) {
	t.Parallel()
	var addrs []string
	for i := range 4000 {
		addrs = append(addrs, fmt.Sprintf("127.1.%d.%d", i/250, i%250+1))
	}
	publish("large.test", addrs...)
	f := follow(t, "large.test")
	testkit.Eventually(t, "an update", func() bool { return f.latest.Load() != nil })
	if got := len(*f.latest.Load()); got != len(addrs) {
		t.Errorf("%d instances, want %d", got, len(addrs))
	}
}

func TestOnlyRealNamesAreLookedUp(t *testing.T) {
	for host, want := range map[string]bool{
		"127.0.0.1": false, "::1": false, "fe80::1%eth0": false, "localhost": false, "LocalHost.": false, "stock.localhost": false,
		"stock": true, "localhost.example.com": true, "_http._tcp.stock": true,
	} {
		if got := dns.HasName(registry.Instance{Host: host}); got != want {
			t.Errorf("HasName(%s) = %t", host, got)
		}
	}
}

func ExampleFollow() {
	publish("stock.test", "127.0.0.2", "127.0.0.3") // in the DNS server of these tests

	listed, _ := static.Parse("stock", "stock.test:8080")
	ctx, stop := context.WithCancel(context.Background())
	dns.Follow(ctx, listed, dns.Options{}, func(instances []registry.Instance) {
		for _, inst := range instances {
			fmt.Println(inst.ServerName, "at", inst.Addr())
		}
		stop()
	})
	// Output:
	// stock.test at 127.0.0.2:8080
	// stock.test at 127.0.0.3:8080
}

package server_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry/eureka/internal/memnet"
	"github.com/virga/virga/registry/eureka/internal/wire"
	"github.com/virga/virga/registry/eureka/server"
)

var threePeers = server.Settings{Peers: []string{"http://peer0/eureka/", "http://peer1/eureka/", "http://peer2/eureka/"}}

func host(i int) string { return fmt.Sprint("peer", i) }

func startPeer(t *testing.T, network *memnet.Network, i int) node {
	n := start(t, threePeers, network)
	network.Serve(host(i), n)
	return n
}

func startCluster(t *testing.T) (*memnet.Network, []node) {
	network := new(memnet.Network)
	peers := []node{startPeer(t, network, 0), startPeer(t, network, 1), startPeer(t, network, 2)}
	time.Sleep(5 * time.Second)
	return network, peers
}

func TestEveryWriteReachesThePeersAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, peers := startCluster(t)
		everywhere := func(want string) {
			t.Helper()
			synctest.Wait()
			for _, n := range peers {
				n.lists("apps", want)
			}
		}
		peers[0].register("a")
		everywhere("UP_1_ a:ADDED")
		peers[1].want(200, "PUT apps/ledger/a/status?value=OUT_OF_SERVICE", "")
		everywhere("OUT_OF_SERVICE_1_ a:MODIFIED")
		peers[2].want(200, "DELETE apps/ledger/a/status?value=UP", "")
		everywhere("UP_1_ a:MODIFIED")
		peers[2].want(200, "PUT apps/ledger/a/metadata?v=2", "")
		for range 10 {
			time.Sleep(30 * time.Second)
			peers[0].want(200, "PUT apps/ledger/a", "")
		}
		everywhere("UP_1_ a:ADDED")
		if got := peers[1].get("a").Metadata["v"]; got != "2" {
			t.Errorf("metadata is %q", got)
		}
		peers[1].want(200, "DELETE apps/ledger/a", "")
		everywhere("")
		if stats := peers[0].Stats(); len(stats.Peers) != 2 || stats.Registrations != 2 {
			t.Errorf("the server took itself for a peer, or writes echoed: %+v", stats)
		}
	})
}

func TestARestartedPeerAnswersNoFetchUntilItHasCaughtUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, peers := startCluster(t)
		peers[0].register("a")
		peers[0].want(200, "PUT apps/ledger/a/status?value=OUT_OF_SERVICE", "")
		peers[2].Close()
		network.Freeze(host(1))
		network.Serve(host(0), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			peers[0].ServeHTTP(w, r)
		}))
		restarted := startPeer(t, network, 2)
		restarted.want(503, "GET apps", "")
		restarted.register("b")
		<-restarted.Ready()
		restarted.lists("apps", "OUT_OF_SERVICE_1_UP_1_ a:ADDED b:ADDED")
		time.Sleep(5 * time.Second)
	})
}

func TestHeartbeatsHealAPeerThatWasCutOffForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, peers := startCluster(t)
		network.Cut(host(2))
		peers[0].register("a")
		for range 20 {
			time.Sleep(30 * time.Second)
			peers[0].want(200, "PUT apps/ledger/a", "")
		}
		if stats := peers[0].Stats().Peers[1]; stats.Pending != 1 || stats.Err == nil {
			t.Errorf("%+v, want one heartbeat pending and an error", stats)
		}
		network.Serve(host(2), peers[2])
		time.Sleep(time.Second)
		peers[2].lists("apps", "UP_1_ a:ADDED")
	})
}

func TestBatchProtocol(t *testing.T) {
	n := start(t, server.Settings{}, nil)
	item := func(action, id, more string) string {
		return fmt.Sprintf(`{"appName":"LEDGER","id":%q,"action":%q%s}`, id, action, more)
	}
	register := func(id string, dirty int) string {
		return item("Register", id, `,"instanceInfo":`+instance(id, fmt.Sprint(`"lastDirtyTimestamp":`, dirty)))
	}
	reply := n.want(200, "POST peerreplication/batch/", `{"replicationList":[`+strings.Join([]string{
		register("a", 20),
		item("Register", "bad", `,"instanceInfo":{"port":{"$":"x"}}`),
		item("Register", "none", ""),
		item("Heartbeat", "a", `,"lastDirtyTimestamp":20`),
		item("Heartbeat", "b", ""),
		item("Cancel", "a", `,"lastDirtyTimestamp":10`),    // of an earlier run
		item("Cancel", "late", `,"lastDirtyTimestamp":10`), // has overtaken
		register("late", 10),
		item("Explode", "a", ""),
		item("Heartbeat", "a", `,"lastDirtyTimestamp":10`),
	}, ",")+"]}")
	want := []byte(`{"responseList":[`)
	for _, status := range []int{200, 400, 400, 200, 404, 404, 404, 200, 400} {
		want = fmt.Appendf(want, `{"statusCode":%d},`, status)
	}
	if !strings.HasPrefix(reply, string(want)+`{"statusCode":409,"responseEntity":{"instanceId":"a"`) {
		t.Error(reply)
	}
	n.want(413, "POST peerreplication/batch/", `{"replicationList":[`+strings.Repeat("{},", 2000)+"{}]}")
	n.lists("apps", "UP_1_ a:ADDED")
}

func TestPollersAtOnePeerAreKnownAtTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, peers := startCluster(t)
		peers[0].register("a")
		callers := func(after time.Duration) string {
			time.Sleep(after)
			peers[0].want(200, "PUT apps/ledger/a", "")
			time.Sleep(time.Second)
			return peers[0].do("PUT apps/ledger/a", "").Header().Get(wire.CallersHeader)
		}
		peers[1].want(200, "GET apps/delta", "")
		if got := callers(0); got != wire.Polling {
			t.Errorf("with a poller: %s", got)
		}
		if got := callers(80 * time.Second); got != wire.Watching {
			t.Errorf("once it has gone: %s", got)
		}
	})
}

func TestAFullFetchAndAStockPeerCountAsPollers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network, peers := startCluster(t)
		is := func(want string) {
			t.Helper()
			peers[0].register("a")
			time.Sleep(time.Second)
			if got := peers[0].do("PUT apps/ledger/a", "").Header().Get(wire.CallersHeader); got != want {
				t.Errorf("callers are %s, want %s", got, want)
			}
		}
		is(wire.Watching) // although the peers have copied each other
		peers[0].want(200, "GET apps", "")
		is(wire.Polling)
		network.Serve(host(2), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"responseList":[{"statusCode":200}]}`)
		}))
		is(wire.Mixed)
	})
}

// Instances come, change and go through any peer, while links fail at random.
func TestPeersConverge(t *testing.T) {
	testkit.Slow(t, "simulates many requests")
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			network, peers := startCluster(t)
			dirty := map[string]int{}
			for step := 1; step <= 100; step++ {
				i, id := rng.IntN(3), fmt.Sprint(rng.IntN(5))
				switch rng.IntN(6) {
				case 0:
					network.Cut(host(i))
				case 1:
					network.Serve(host(i), peers[i])
				case 2:
					if dirty[id] != 0 {
						peers[i].do(fmt.Sprintf("DELETE apps/ledger/%s?lastDirtyTimestamp=%d", id, dirty[id]), "")
						delete(dirty, id)
					}
				case 3:
					if dirty[id] != 0 {
						peers[i].do(fmt.Sprintf("PUT apps/ledger/%s?lastDirtyTimestamp=%d", id, dirty[id]), "")
					}
				default:
					dirty[id] = step
					peers[i].register(id, fmt.Sprint(`"lastDirtyTimestamp":`, step))
				}
				time.Sleep(time.Duration(rng.IntN(300)) * time.Millisecond)
			}
			for i, n := range peers {
				network.Serve(host(i), n)
			}
			time.Sleep(2 * time.Second)
			for _, n := range peers {
				if got := n.Stats().Instances; got != len(dirty) {
					t.Errorf("seed %d: %d instances, want %d", seed, got, len(dirty))
				}
				for id, want := range dirty {
					if got := n.get(id).Dirty; int(got) != want {
						t.Errorf("seed %d: %s is at %d, want %d", seed, id, got, want)
					}
				}
			}
		})
	}
}

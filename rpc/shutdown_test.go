package rpc_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service/servicetest"
)

// write calls Add from several goroutines for as long as during runs. It returns the ids
// that succeeded, and the errors of the others by id.
func write(t *testing.T, c ledgerpb.LedgerClient, during func()) (succeeded []string, failed map[string]error) {
	var mu sync.Mutex
	var writers sync.WaitGroup
	var done atomic.Bool
	failed = map[string]error{}
	for writer := range 4 {
		writers.Go(func() {
			for n := 0; n < 100_000 && !done.Load(); n++ {
				id := fmt.Sprint(writer, "-", n)
				_, err := c.Add(t.Context(), &entry{Id: id})
				mu.Lock()
				if err != nil {
					failed[id] = err
				} else {
					succeeded = append(succeeded, id)
				}
				mu.Unlock()
			}
		})
	}
	defer writers.Wait()
	during()
	done.Store(true)
	writers.Wait()
	return succeeded, failed
}

func slowEcho(_ context.Context, e *entry) (*entry, error) {
	time.Sleep(5 * time.Millisecond)
	return e, nil
}

// The caller has a fixed list and the instances do not linger, so each stops under load.
func TestRollingRestartLosesNoWrite(t *testing.T) {
	t.Parallel()
	for name, keys := range listeners {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet, l := servicetest.New(t), &ledger{answer: slowEcho}
			instances := fleet.StartN(2, l.app(), append(keys, "virga.shutdown.linger=0")...)
			c, _ := startCaller(t, fleet, "ledger.ribbon.listOfServers="+grpcAddr(instances[0])+","+grpcAddr(instances[1]))
			succeeded, failed := write(t, c, func() {
				for i := range 4 {
					seen := instances[i%2].Requests()
					testkit.Eventually(t, "calls before a restart", func() bool { return instances[i%2].Requests() > seen+5 })
					instances[i%2].Restart()
				}
			})
			for id, err := range failed {
				t.Errorf("write %s: %v", id, err)
			}
			for _, id := range succeeded {
				if n := l.ran(id); n != 1 {
					t.Errorf("write %s ran %d times", id, n)
				}
			}
		})
	}
}

func TestAKilledInstanceRepeatsOnlyIdempotentCalls(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"Get", "Add"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			fleet, arrived := servicetest.New(t), make(chan struct{})
			stuck := &ledger{answer: func(ctx context.Context, _ *entry) (*entry, error) {
				close(arrived)
				<-ctx.Done()
				return nil, ctx.Err()
			}}
			doomed := fleet.Start(stuck.app())
			c, _ := startCaller(t, fleet, "ribbon.ReadTimeout=30000")
			call := map[string]unary{"Get": c.Get, "Add": c.Add}[method]
			ended := make(chan error)
			go func() {
				_, err := call(t.Context(), &entry{Id: "a"})
				ended <- err
			}()
			<-arrived
			spare := new(ledger)
			fleet.Start(spare.app())
			doomed.Kill()

			err := <-ended
			wantCode(t, "the call in flight", err, map[string]codes.Code{"Get": codes.OK, "Add": codes.Unavailable}[method])
			if method == "Add" && (spare.ran("a") != 0 || !strings.Contains(fmt.Sprint(err), "broken")) {
				t.Errorf("the write ran %d more times, and gave %v", spare.ran("a"), err)
			}
			for range 10 { // the dead instance is still registered
				_, err := c.Add(t.Context(), &entry{})
				wantCode(t, "a write that is never sent", err, codes.OK)
			}
		})
	}
}

func TestAnInstanceIsCalledAsSoonAsItIsBack(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	inst := fleet.Start(new(ledger).app())
	c, _ := startCaller(t, fleet, "ledger.ribbon.listOfServers="+grpcAddr(inst))
	inst.Kill()
	_, err := c.Add(t.Context(), &entry{})
	wantCode(t, "while it is down", err, codes.Unavailable)
	inst.Restart()
	_, err = c.Add(t.Context(), &entry{})
	wantCode(t, "after its restart", err, codes.OK)
}

func TestShutdownWaitsForAStream(t *testing.T) {
	t.Parallel()
	for name, keys := range listeners {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet := servicetest.New(t)
			inst := fleet.Start(new(ledger).app(), append(keys, "virga.shutdown.linger=0")...)
			draining := make(chan struct{})
			inst.Service().OnDrain(func() { close(draining) })
			c := ledgerpb.NewLedgerClient(fleet.Conn("ledger"))
			chat := openChat(t.Context(), t, c)

			var stopping sync.WaitGroup
			defer stopping.Wait()
			stopping.Go(inst.Stop)
			<-draining
			testkit.Eventually(t, "new calls to fail", func() bool {
				_, err := c.Add(t.Context(), &entry{})
				return err != nil
			})
			say(t, chat, "still there")
			closeChat(t, chat)
		})
	}
}

func TestShutdownEndsAnIdleReflectionStream(t *testing.T) {
	t.Parallel()
	for name, keys := range listeners {
		inst := servicetest.New(t).Start(new(ledger).app(), append(keys, "virga.shutdown.linger=0")...)
		stream, err := reflectionpb.NewServerReflectionClient(dialPlain(t, inst)).ServerReflectionInfo(t.Context())
		wantCode(t, name, err, codes.OK)
		_ = stream.Send(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}})
		_, err = stream.Recv()
		wantCode(t, name, err, codes.OK)
		inst.Stop()
		if _, err = stream.Recv(); err == nil || !strings.Contains(err.Error(), "the server is stopping") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

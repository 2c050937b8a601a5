package telemetry

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAProberWorksOnlyWhileItIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var pings atomic.Int64
		var silent atomic.Bool
		p := NewProber(map[string]func(context.Context) error{"bus": func(ctx context.Context) error {
			if pings.Add(1); silent.Load() {
				<-ctx.Done()
			}
			return ctx.Err()
		}})
		defer p.Close()
		read := func(after time.Duration) string {
			time.Sleep(after)
			inst := Instance{Health: Health{Components: map[string]Component{}}}
			p.Describe(&inst)
			synctest.Wait()
			return inst.Health.Components["bus"].Error
		}
		for range 100 {
			if got := read(time.Millisecond); got != "" || pings.Load() != 1 {
				t.Fatalf("got %q after %d pings", got, pings.Load())
			}
		}
		silent.Store(true)
		if first, later := read(time.Second), read(2*time.Second); first != "" || later != "no answer within 1.5s" {
			t.Errorf("got %q and then %q", first, later)
		}
		time.Sleep(time.Hour)
		p.mu.Lock()
		timing := p.timing
		p.mu.Unlock()
		if pings.Load() != 3 || timing || read(0) != "" {
			t.Errorf("unread, it has sent %d pings, measures pauses (%t) or keeps an old result", pings.Load(), timing)
		}
	})
}

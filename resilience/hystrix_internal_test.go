package resilience

import (
	"sync"
	"testing"
	"time"
)

// hystrix-go opens a circuit when asked whether it is open, and closes an open
// one at any success.
func TestASuccessDoesNotCloseTheCircuitThatItsFlushOpened(t *testing.T) {
	s := builtinSettings()
	s.Breaker.RequestVolume = 1
	j := configureHystrix(nil, new(sync.Mutex), t.TempDir(), s)
	j.send(Failure, clock(), 0)
	for !j.circuit.IsOpen() {
		time.Sleep(time.Millisecond)
	}
	j.waiting, j.last = []time.Duration{0}, -time.Hour
	j.report(Success, clock(), 0)
	if open, _ := j.poll(clock(), true); !open {
		t.Error("the circuit is closed, want it open")
	}
}

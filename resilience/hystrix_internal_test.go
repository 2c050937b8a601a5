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
	if v := j.decide(clock(), true); v != unhealthy {
		t.Errorf("verdict %v, want the circuit open", v)
	}
}

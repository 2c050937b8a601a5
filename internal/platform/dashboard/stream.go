package dashboard

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"time"

	"github.com/virga/virga/internal/telemetry"
)

// streamWait covers one round of a hystrix.stream, which comes every 500 ms.
const streamWait = 900 * time.Millisecond

// A streamEvent is the part of a Hystrix command's event that is shown.
type streamEvent struct {
	Type   string `json:"type"`
	Name   string `json:"name"`
	Group  string `json:"group"`
	Open   bool   `json:"isCircuitBreakerOpen"`
	Forced bool   `json:"propertyValue_circuitBreakerForceOpen"`

	Window            telemetry.Millis `json:"propertyValue_metricsRollingStatisticalWindowInMilliseconds"`
	Success           int64            `json:"rollingCountSuccess"`
	Failure           int64            `json:"rollingCountFailure"`
	Timeout           int64            `json:"rollingCountTimeout"`
	ShortCircuited    int64            `json:"rollingCountShortCircuited"`
	PoolRejected      int64            `json:"rollingCountThreadPoolRejected"`
	SemaphoreRejected int64            `json:"rollingCountSemaphoreRejected"`
	BadRequests       int64            `json:"rollingCountBadRequests"`

	Mean    telemetry.Millis `json:"latencyTotal_mean"`
	Latency struct {
		P99 telemetry.Millis `json:"99"`
	} `json:"latencyTotal"`
}

// readStream samples a hystrix.stream: it reads until a command comes for the
// second time or the body fails. Holding streams open instead would cost a
// thread in each Java instance, and decoding at their pace rather than ours.
func readStream(body io.Reader) *report {
	r := &report{source: fromStream, note: "Only its circuits are known, from hystrix.stream."}
	seen := map[string]bool{}
	lines := bufio.NewScanner(io.LimitReader(body, maxAnswer))
	for lines.Scan() {
		var e streamEvent
		data, isData := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		if !isData || json.Unmarshal(data, &e) != nil || e.Type != "HystrixCommand" {
			continue
		}
		if seen[e.Name] {
			break
		}
		seen[e.Name] = true
		r.Circuits = append(r.Circuits, e.circuit())
	}
	r.received = time.Now()
	r.bound()
	return r
}

func (e streamEvent) circuit() telemetry.Circuit {
	n := telemetry.Counts{
		Success: e.Success, Failure: e.Failure, Timeout: e.Timeout, ShortCircuited: e.ShortCircuited,
		Rejected: e.PoolRejected + e.SemaphoreRejected, Neutral: e.BadRequests,
	}
	n.Calls = n.Success + n.Failure + n.Timeout + n.ShortCircuited + n.Rejected + n.Neutral
	c := telemetry.Circuit{
		Name: e.Name, Group: e.Group, State: stateClosed, Forced: e.Forced,
		Window: cmp.Or(e.Window, 10_000), Rolling: n, Latency: telemetry.Latency{Mean: e.Mean, P99: e.Latency.P99},
	}
	if e.Open {
		c.State = stateOpen
	}
	return c
}

package telemetry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/virga/virga/internal/telemetry/errtext"
	"github.com/virga/virga/internal/timing"
)

// PauseWindow is the period that [Instance.Paused] covers.
const PauseWindow = 3 * time.Second

const (
	pingTimeout = 1500 * time.Millisecond
	// minPingGap bounds the load on the servers, however many readers there are.
	minPingGap = 500 * time.Millisecond
	// attention is how long after a reading pauses are measured, and results are kept.
	attention = 10 * time.Second
	// A timer of one tick that takes more than minPause shows a pause.
	tick, minPause = 100 * time.Millisecond, 300 * time.Millisecond
)

// A Prober finds the faults that an instance would notice only much later, or never: a
// silent link to a server, and pauses of its own process. It works only while its
// results are being read, and is safe for concurrent use.
type Prober struct {
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	pings  map[string]*ping
	read   time.Time
	timing bool // measurePauses is running
	pauses []pause
}

type ping struct {
	send    func(context.Context) error
	sent    time.Time
	running bool
	err     error
}

type pause struct {
	end    time.Time
	length time.Duration
}

// NewProber takes the pings by the names of health components. The caller must Close
// the result.
func NewProber(pings map[string]func(context.Context) error) *Prober {
	p := &Prober{pings: map[string]*ping{}}
	p.ctx, p.stop = context.WithCancel(context.Background())
	for name, send := range pings {
		p.pings[name] = &ping{send: send}
	}
	return p
}

// Close waits for the probes under way.
func (p *Prober) Close() {
	p.mu.Lock()
	p.stop()
	p.mu.Unlock()
	p.running.Wait()
}

// Describe adds the latest results to inst, and starts the next probes. It does not
// wait for them.
func (p *Prober) Describe(inst *Instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return
	}
	p.read = time.Now()
	p.forgetPauses()
	for _, pause := range p.pauses {
		inst.Paused += Ms(pause.length)
	}
	if !p.timing {
		p.timing = true
		p.running.Go(p.measurePauses)
	}
	for name, ping := range p.pings {
		age := time.Since(ping.sent)
		if age > attention {
			ping.err = nil
		}
		if ping.err != nil {
			inst.Health.Components[name] = Component{Status: Unreachable, Error: errtext.Text(ping.err.Error())}
		}
		if !ping.running && age >= minPingGap {
			ping.running, ping.sent = true, p.read
			p.running.Go(func() { p.send(ping) })
		}
	}
}

func (p *Prober) send(ping *ping) {
	ctx, cancel := context.WithTimeout(p.ctx, pingTimeout)
	defer cancel()
	err := ping.send(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %v", pingTimeout)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	ping.running, ping.err = false, err
}

func (p *Prober) measurePauses() {
	for last, goOn := time.Now(), true; goOn && timing.Sleep(p.ctx, tick); {
		p.mu.Lock()
		now := time.Now()
		if took := now.Sub(last); took > minPause {
			p.forgetPauses()
			p.pauses = append(p.pauses, pause{now, took - tick})
		}
		last, goOn = now, now.Sub(p.read) < attention
		p.timing = goOn
		p.mu.Unlock()
	}
}

func (p *Prober) forgetPauses() {
	p.pauses = slices.DeleteFunc(p.pauses, func(old pause) bool { return time.Since(old.end) > PauseWindow })
}

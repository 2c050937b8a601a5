package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	defaultQuiet   = 500 * time.Millisecond
	sharedQuiet    = 3 * time.Second
	collectTimeout = refreshTimeout + 5*time.Second
)

// A Report holds the answers to one refresh event.
type Report struct {
	// Acks has one answer for each instance, in order of id.
	Acks []Ack `json:"acks"`
	// Pending has the ids of those that received the event but had not
	// answered when collecting ended.
	Pending []string `json:"pending,omitempty"`
}

// Expect tells [Bus.Collect] when every instance has answered.
type Expect struct {
	// Instances is the least number of answers to wait for.
	Instances int
	// Quiet is how long to listen for one more instance after the latest. Zero
	// means half a second on NATS. On other brokers it means three, since Spring's
	// instances say nothing until they have refreshed.
	Quiet time.Duration
}

// Collect is [Bus.Refresh] that also gathers the answers. Instances confirm
// receipt at once, so it returns when all that did have answered and expect is
// met. If ctx ends first, or about a minute passes, it returns what it has.
//
// The bus has no list of members: an instance that is disconnected is not in
// the report, and catches up later. If this one disconnects meanwhile, the report
// comes with [ErrDisconnected].
func (b *Bus) Collect(ctx context.Context, destination string, expect Expect) (Report, error) {
	e, err := b.newEvent(refreshType, destination)
	if err != nil {
		return Report{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, collectTimeout)
	defer cancel()
	defer context.AfterFunc(b.ctx, cancel)()

	c := collector{acks: map[string]Ack{}, pending: map[string]bool{}, changed: make(signal, 1)}
	stop, err := b.subscribe(b.subjects.acks(e.ID), c.add)
	if err != nil {
		return Report{}, cmp.Or(b.Err(), err)
	}
	defer stop()
	outages := b.outages.Load()
	if err := b.announce(ctx, e); err != nil {
		return Report{}, err
	}
	quiet := defaultQuiet
	if b.shared() {
		quiet = sharedQuiet
	}
	c.wait(ctx, expect.Instances, cmp.Or(expect.Quiet, quiet))
	err = b.Err()
	if err == nil && b.outages.Load() != outages {
		err = fmt.Errorf("%w for a time, so answers may be missing", ErrDisconnected)
	}
	return c.report(), err
}

type collector struct {
	changed signal

	mu          sync.Mutex
	acks        map[string]Ack
	pending     map[string]bool
	lastArrival time.Time // when the latest instance appeared
}

func (c *collector) add(m Message) error {
	var ack Ack
	if err := json.Unmarshal(m.Data, &ack); err != nil || ack.Type != ackType && ack.Type != receiptType {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	_, answered := c.acks[ack.Origin]
	if !answered && !c.pending[ack.Origin] {
		c.lastArrival = time.Now()
	}
	if ack.Type == ackType {
		c.acks[ack.Origin] = ack
		delete(c.pending, ack.Origin)
	} else if !answered {
		c.pending[ack.Origin] = true
	}
	c.changed.notify()
	return nil
}

func (c *collector) wait(ctx context.Context, instances int, quiet time.Duration) {
	for start := time.Now(); ctx.Err() == nil; {
		c.mu.Lock()
		left := quiet - min(time.Since(start), time.Since(c.lastArrival))
		complete := len(c.pending) == 0 && len(c.acks) >= instances
		c.mu.Unlock()

		var settled <-chan time.Time
		if complete {
			if left <= 0 {
				return
			}
			settled = time.After(left)
		}
		select {
		case <-ctx.Done():
		case <-c.changed:
		case <-settled:
		}
	}
}

func (c *collector) report() Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	acks := slices.AppendSeq([]Ack{}, maps.Values(c.acks))
	slices.SortFunc(acks, func(a, b Ack) int { return cmp.Compare(a.Origin, b.Origin) })
	return Report{Acks: acks, Pending: slices.Sorted(maps.Keys(c.pending))}
}

// WatchAcks calls handle, one at a time, with every instance's answer to
// every refresh event, until stop is called. It is for programs that monitor a
// fleet. NATS sends answers only to the instances that ask for them.
func (b *Bus) WatchAcks(handle func(Ack)) (stop func(), err error) {
	return b.subscribe(b.subjects.allAcks(), func(m Message) error {
		var ack Ack
		err := json.Unmarshal(m.Data, &ack)
		if err == nil && ack.Type == ackType {
			handle(ack)
		}
		return err
	})
}

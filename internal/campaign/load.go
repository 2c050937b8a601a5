//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/virga/virga/examples/shop-business/business"
	"github.com/virga/virga/httpapi"
)

const (
	// Calls start at this pace whether or not earlier ones have ended. Every third
	// is a POST.
	callsPerSecond = 30
	// gatewayDeadline is the default for a call that asks for none: two attempts,
	// each with its connect and read timeouts.
	gatewayDeadline = 14 * time.Second
	// overtime is how long past its deadline a call is waited for.
	overtime = 2 * time.Second
)

// An outcome is how a call ended.
type outcome uint8

const (
	good     outcome = iota
	degraded         // a GET that a fallback answered
	late             // a GET that was answered after its deadline
	failed
)

// A call is one request through the gateway.
type call struct {
	number     int64
	post       bool
	start, end time.Time
	outcome    outcome
	answer     string
}

func (c call) String() string {
	method := map[bool]string{false: http.MethodGet, true: http.MethodPost}[c.post]
	return fmt.Sprintf("%s %d at %s took %v: %s", method, c.number, c.start.Format("15:04:05.000"), c.end.Sub(c.start).Round(time.Millisecond), c.answer)
}

// A load is steady traffic through the gateway.
type load struct {
	fleet   *fleet
	url     string
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	number  int64
	current *batch
}

// A batch is the calls that started in one step.
type batch struct {
	running sync.WaitGroup
	calls   []call // guarded by load.mu until running is over
}

func newLoad(f *fleet) *load {
	url := "http://" + f.members[gateway][0].addr + "/shop-business/api/v1/business"
	return &load{fleet: f, url: url, stop: func() {}, current: &batch{}}
}

func (l *load) start(ctx context.Context) {
	pace, stop := context.WithCancel(ctx)
	l.stop = stop
	l.running.Go(func() {
		tick := time.NewTicker(time.Second / callsPerSecond)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				l.begin(ctx)
			case <-pace.Done():
				return
			}
		}
	})
}

// pause returns when the last call has ended.
func (l *load) pause() {
	l.stop()
	l.running.Wait()
}

func (l *load) begin(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.number++
	b, number := l.current, l.number
	b.running.Add(1)
	l.running.Go(func() {
		defer b.running.Done()
		c := l.call(ctx, number)
		l.mu.Lock()
		defer l.mu.Unlock()
		b.calls = append(b.calls, c)
	})
}

// collect waits for the calls that started since it was last called.
func (l *load) collect() []call {
	l.mu.Lock()
	b := l.current
	l.current = &batch{}
	l.mu.Unlock()
	b.running.Wait()
	return b.calls
}

func (l *load) call(ctx context.Context, number int64) call {
	c := call{number: number, post: number%3 == 0, start: time.Now(), outcome: failed}
	id := strconv.FormatInt(number, 10)
	method, url, header, deadline := http.MethodGet, l.url+"/get/"+id, http.Header{}, gatewayDeadline
	if c.post {
		method, url = http.MethodPost, l.url+"/orders/"+id
	} else if hurry := l.fleet.hurry; hurry > 0 && number%3 == 1 {
		deadline = hurry
		httpapi.SetTimeout(header, hurry)
	}
	ctx, cancel := context.WithTimeout(ctx, deadline+overtime)
	defer cancel()
	status, body, err := l.fleet.request(ctx, method, url, header)
	c.end = time.Now()

	var account business.Account
	switch {
	case err != nil:
		c.answer = err.Error()
		return c
	case c.post && status == http.StatusNoContent:
		c.outcome = good
	case c.post || status != http.StatusOK || json.Unmarshal(body, &account) != nil || account.ID != id:
	case c.end.Sub(c.start) > deadline:
		c.outcome = late
	case account.Degraded:
		c.outcome = degraded
	case account.User.ID == number:
		c.outcome = good
	}
	c.answer = fmt.Sprintf("%d %.200q", status, body)
	return c
}

// request never sends a POST twice: net/http repeats only what it has not written.
func (f *fleet) request(ctx context.Context, method, url string, header http.Header) (status int, body []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return 0, nil, err
	}
	if header != nil {
		req.Header = header
	}
	resp, err := f.http.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}

// A ledger is the orders that the user centres have logged. They write the line
// to a pipe before they answer, so it outlives a kill.
type ledger struct {
	mu     sync.Mutex
	takers map[int64][]string
}

func (l *ledger) take(number int64, by string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.takers == nil {
		l.takers = map[int64][]string{}
	}
	l.takers[number] = append(l.takers[number], by)
}

// takenBy names a user centre for each time that it took the order.
func (l *ledger) takenBy(number int64) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.takers[number])
}

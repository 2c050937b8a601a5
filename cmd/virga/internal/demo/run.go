package demo

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/virga/virga/examples/shop-business/business"
)

// Run starts the scenario's processes, makes one request and watches until
// every execution has ended. onEvent gets each event soon after it happens. Run
// leaves no process behind.
func Run(ctx context.Context, s Scenario, opts Options, onEvent func(Event)) (Result, error) {
	scenario, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	f := &fleet{opts: opts, fail: fail, events: &recorder{}}
	result, err := f.run(scenario, s, onEvent)
	f.stop()
	if ctx.Err() != nil { // Ctrl-C also reaches the children, so their exits are expected
		return Result{}, ctx.Err()
	}
	return result, err
}

func (f *fleet) run(ctx context.Context, s Scenario, onEvent func(Event)) (Result, error) {
	url, err := f.start(ctx, s)
	if err != nil {
		return Result{}, err
	}
	answered := make(chan string, 1)
	var asking sync.WaitGroup
	defer asking.Wait()
	asking.Go(func() {
		answer, err := ask(ctx, url)
		if err != nil {
			f.fail(fmt.Errorf("call %s: %w", Caller, err))
		}
		answered <- answer
	})

	tick := time.NewTicker(reorderDelay / 4)
	defer tick.Stop()
	for began := time.Now(); ctx.Err() == nil; <-tick.C {
		events, idle := f.events.release()
		for _, e := range events {
			onEvent(e)
		}
		if idle && len(answered) > 0 && time.Since(began) > s.watch {
			return Result{Name: s.Name, Events: f.events.all(), Answer: <-answered}, nil
		}
	}
	return Result{}, context.Cause(ctx)
}

// ask sends the customer's request and returns the kind of response.
func ask(ctx context.Context, url string) (string, error) {
	var account business.Account
	status, err := request(ctx, unpooledClient(), http.MethodGet, url+accountPath, "", &account)
	switch {
	case status == http.StatusNotFound:
		return "", fmt.Errorf("%s has no such route", url+accountPath)
	case status > http.StatusOK:
		return fmt.Sprint("error ", status), nil
	case err != nil:
		return "", err
	case account.Degraded:
		return "fallback", nil
	}
	return "real user", nil
}

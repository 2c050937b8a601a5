// Package faults makes a healthy handler slow or failing on demand.
package faults

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/virga/virga/httpapi"
)

// Code is the code of the error with which a request is made to fail.
const Code = "injected_fault"

// A Fault says what happens to a request before its handler runs. The zero value
// is none.
type Fault struct {
	// Delay holds the request, unless its caller leaves or its deadline passes.
	Delay time.Duration
	// Status, if not zero, then answers in place of the handler.
	Status int
}

// An Injector applies a Fault that can change at any time. The zero value
// applies none. It is safe for concurrent use.
type Injector struct {
	current          atomic.Pointer[activeFault]
	requests, active atomic.Int64
}

// An activeFault is a Fault that has been set.
type activeFault struct {
	Fault
	replaced chan struct{} // closed by the next Set
}

// Set replaces the fault. The new one applies at once to the requests that are
// being delayed, so the zero Fault releases them.
func (i *Injector) Set(f Fault) {
	if old := i.current.Swap(&activeFault{f, make(chan struct{})}); old != nil {
		close(old.replaced)
	}
}

// Fault returns what was last set.
func (i *Injector) Fault() Fault {
	if s := i.current.Load(); s != nil {
		return s.Fault
	}
	return Fault{}
}

// Requests counts the requests that have arrived, affected or not.
func (i *Injector) Requests() int { return int(i.requests.Load()) }

// Active counts the requests that have arrived and not yet ended.
func (i *Injector) Active() int { return int(i.active.Load()) }

// Wrap returns next with the injector before it.
func (i *Injector) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := i.Do(r.Context(), func() { next.ServeHTTP(w, r) }); err != nil {
			httpapi.WriteError(w, r, err)
		}
	})
}

// Do is Wrap for any protocol. It either calls work, or returns the error to answer with.
func (i *Injector) Do(ctx context.Context, work func()) error {
	i.active.Add(1)
	defer i.active.Add(-1)
	i.requests.Add(1)
	switch f, err := i.hold(ctx); {
	case err != nil:
		return err
	case f.Status != 0:
		return httpapi.NewError(f.Status, Code, "this instance was told to fail")
	}
	work()
	return nil
}

// hold delays the request, and returns the fault that then applies to it.
func (i *Injector) hold(ctx context.Context) (Fault, error) {
	arrived := time.Now()
	for {
		s := i.current.Load()
		if s == nil {
			return Fault{}, nil
		}
		if s.Delay <= 0 {
			return s.Fault, nil
		}
		select {
		case <-time.After(s.Delay - time.Since(arrived)):
			return s.Fault, nil
		case <-ctx.Done():
			return Fault{}, ctx.Err()
		case <-s.replaced:
		}
	}
}

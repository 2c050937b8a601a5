package service

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// traffic knows enough of what arrives to pick a safe moment to stop.
type traffic struct {
	start   time.Time
	last    atomic.Int64 // the last arrival, as a Duration since start; zero if none
	leaving atomic.Bool
	fresh   sync.Map // of the net.Conn that have sent no request yet
}

// arrive notes a request. Once the service is leaving, each answer closes its
// connection: were the server to close one that lies idle, the caller might be
// writing a POST to it, and could not know whether to send that again.
func (t *traffic) arrive(w http.ResponseWriter) {
	t.last.Store(int64(time.Since(t.start)))
	if t.leaving.Load() {
		w.Header().Set("Connection", "close")
	}
}

// connState is for [http.Server.ConnState].
func (t *traffic) connState(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		t.fresh.Store(conn, nil)
	case http.StateIdle:
	default:
		t.fresh.Delete(conn)
	}
}

// linger returns once least has passed and no request has arrived for quiet, or
// after most.
func (t *traffic) linger(least, quiet, most time.Duration) {
	t.leaving.Store(true)
	began := time.Since(t.start)
	for {
		end := began + least
		if last := time.Duration(t.last.Load()); last > 0 {
			end = max(end, last+quiet)
		}
		wait := min(end, began+most) - time.Since(t.start)
		if wait <= 0 {
			return
		}
		time.Sleep(wait)
	}
}

// settle gives connections just accepted a moment to send their request, which
// [http.Server.Shutdown] would drop. It then closes the silent ones, for which
// Shutdown would wait five seconds.
func (t *traffic) settle() {
	const moment, step = 250 * time.Millisecond, 5 * time.Millisecond
	waiting := func() bool {
		for range t.fresh.Range {
			return true
		}
		return false
	}
	for end := time.Now().Add(moment); waiting() && time.Now().Before(end); {
		time.Sleep(step)
	}
	for conn := range t.fresh.Range {
		_ = conn.(net.Conn).Close()
	}
}

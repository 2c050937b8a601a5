package eureka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/virga/virga/internal/timing"
	"github.com/virga/virga/registry/eureka/internal/restart"
	"github.com/virga/virga/registry/eureka/internal/wire"
)

const (
	// maxWatchHeader fits the header limits of Tomcat and nginx. A client with
	// more services than that follows them all.
	maxWatchHeader = 6 << 10
	// An answer with no news is not followed by a request any sooner than this.
	idlePause = 200 * time.Millisecond
	// After news, the next long poll waits this long. A burst of changes then
	// costs few requests, and the server tells every watcher before any is back.
	burstPause = 25 * time.Millisecond
	// Behind a balancer that sends each request to another peer, no long poll
	// can follow on from the last, and the client polls at this interval.
	balancedPause = time.Second
)

var errReset = errors.New("eureka: the registry has restarted or lost its data")

// A fetcher is the loop that keeps the board current.
type fetcher struct {
	*Client
	id     string
	mirror *mirror
	names  []string

	server   int         // whose registry the mirror copies, or -1
	stock    bool        // that server has no long poll, so the mirror is whole
	cursor   wire.Cursor // otherwise, how far the mirror has followed it
	followed map[subject]bool
	all      bool // every service is followed
	restarts int  // answers in a row that did not follow on

	posted map[subject]bool // what the board has from the mirror
}

func newFetcher(c *Client) *fetcher {
	return &fetcher{Client: c, id: rand.Text(), mirror: newMirror(), server: -1}
}

func (f *fetcher) run(ctx context.Context) {
	var (
		failures int
		due      time.Time // when a stock Eureka is next polled
	)
	for ctx.Err() == nil {
		wanted := f.board.subjects()
		maps.DeleteFunc(f.posted, func(s subject, _ bool) bool { return !wanted[s] })
		if len(wanted) == 0 {
			f, due = newFetcher(f.Client), time.Time{}
			select {
			case <-f.board.wanted:
			case <-ctx.Done():
			}
			continue
		}
		if !time.Now().Before(due) {
			err := f.failover(ctx, func(server int, patience time.Duration) error { return f.fetch(ctx, server, patience, wanted) })
			if err != nil {
				failures++
				if ctx.Err() == nil {
					f.fail(fmt.Errorf("eureka: fetch: %w", err), wanted)
				}
				backoff := timing.Backoff{First: 100 * time.Millisecond, Max: 1600 * time.Millisecond, Jitter: -0.5}
				pause(ctx, backoff.Delay(failures), nil)
				continue
			}
			if failures = 0; f.stock {
				due = time.Now().Add(f.settings.FetchInterval)
			}
		}
		next := f.mirror.expire()
		changed := len(f.mirror.touched) > 0
		f.post(wanted)
		switch {
		case f.stock:
			pause(ctx, min(next, time.Until(due)), f.board.wanted)
		case f.restarts > 2:
			pause(ctx, balancedPause, f.board.wanted)
		case changed:
			pause(ctx, burstPause, f.board.wanted)
		}
	}
}

// pause waits for d, or until wake is signalled.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
}

func (f *fetcher) fail(err error, subjects map[subject]bool) {
	f.board.fail(err, subjects)
	for s := range subjects {
		delete(f.posted, s)
	}
}

// post puts on the board whatever is new or may have changed.
func (f *fetcher) post(wanted map[subject]bool) {
	posted := make(map[subject]bool, len(wanted))
	for s := range wanted {
		switch {
		case !f.stock && !f.followed[s]:
			continue
		case s.names:
			f.board.post(s, posting{names: f.names})
		case !f.posted[s] || f.mirror.touched[s.service]:
			f.board.post(s, posting{instances: f.mirror.instances(s.service)})
		}
		posted[s] = true
	}
	f.posted = posted
	clear(f.mirror.touched)
}

// fetch brings the mirror up to date with one server, of either kind.
func (f *fetcher) fetch(ctx context.Context, server int, patience time.Duration, wanted map[subject]bool) error {
	if server == f.server && f.stock && !f.settings.DisableDelta {
		if done, err := f.fetchDelta(ctx, patience); done || err != nil {
			return err
		}
	}
	watch := f.watch(server, patience, wanted)
	// A stock Eureka ignores the header, and answers with its whole registry.
	req := wire.Request{Method: http.MethodGet, Path: "apps/", Patience: patience, Header: http.Header{wire.WatchHeader: {watch.Encode()}}}
	asked := time.Now()
	answer, released, err := f.poll(ctx, server, req, watch.Wait > 0)
	if err != nil {
		if released && ctx.Err() == nil {
			return nil // given up for a new subject, with nothing learnt
		}
		return err
	}
	news, ours := wire.ParseNews(answer.Header)
	apps := &wire.Applications{}
	if !ours || answer.Status != http.StatusNoContent {
		if apps, err = decode(answer); err != nil {
			return err
		}
	}
	left, _ := restart.Refill(answer.Header)
	f.refillEnd.Store(new(time.Now().Add(left)))
	if !ours {
		f.acceptWhole(server, apps, wanted)
		return nil
	}
	f.acceptNews(server, watch, news, apps, wanted)
	if answer.Status == http.StatusNoContent && watch.Wait > 0 && !released {
		pause(ctx, min(idlePause, watch.Wait)-time.Since(asked), nil)
	}
	return nil
}

func decode(answer wire.Answer) (*wire.Applications, error) {
	if answer.Status != http.StatusOK {
		return nil, answer.Err()
	}
	return wire.DecodeApplications(answer.Body)
}

// setNames tells those who follow the names when another server lacks some, so
// that they do not believe it at once.
func (f *fetcher) setNames(names []string, moved bool, wanted map[subject]bool) {
	lost := func(name string) bool {
		_, found := slices.BinarySearch(names, name)
		return !found
	}
	if s := (subject{names: true}); moved && wanted[s] && slices.ContainsFunc(f.names, lost) {
		f.fail(errors.New("eureka: the server that answers now lacks some services"), map[subject]bool{s: true})
	}
	f.names = names
}

package eureka

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/virga/virga/registry/eureka/internal/wire"
)

const (
	// maxWatchHeader fits the header limits of Tomcat and nginx. A client with
	// more services than that follows them all.
	maxWatchHeader = 6 << 10
	// An answer with no news is not followed by a request any sooner than this.
	idlePause = 200 * time.Millisecond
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
				limit := 50 * time.Millisecond << min(failures, 5)
				pause(ctx, limit-mathrand.N(limit/2), nil)
				continue
			}
			if failures = 0; f.stock {
				due = time.Now().Add(f.settings.FetchInterval)
			}
		}
		next := f.mirror.expire()
		f.post(wanted)
		if f.stock {
			pause(ctx, min(next, time.Until(due)), f.board.wanted)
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

// fetchDelta polls a stock Eureka. done is false if a full fetch must follow.
func (f *fetcher) fetchDelta(ctx context.Context, patience time.Duration) (done bool, err error) {
	if len(f.mirror.entries) == 0 {
		return false, nil
	}
	answer, err := f.endpoints[f.server].Call(ctx, f.transport, wire.Request{Method: http.MethodGet, Path: "apps/delta", Patience: patience})
	if err != nil {
		return false, err
	}
	// Deltas may be disabled, or virga's server may have taken the old one's place.
	if answer.Status == http.StatusForbidden || answer.Status == http.StatusNotFound || answer.Header.Get(wire.CallersHeader) != "" {
		return false, nil
	}
	delta, err := decode(answer)
	if err != nil {
		return false, err
	}
	f.mirror.apply(delta)
	f.names = f.mirror.applications()
	return f.mirror.tally.Hash() == delta.Hash, nil
}

// watch returns what to ask of a server.
func (f *fetcher) watch(server int, patience time.Duration, wanted map[subject]bool) wire.Watch {
	w := wire.Watch{ID: f.id}
	if server == f.server {
		w.Since = f.cursor
	}
	fresh := false
	for s := range wanted {
		scope := &w.Load
		if f.followed[s] || f.stock || f.all && !s.names {
			scope = &w.Follow
		}
		if s.names {
			scope.Names = true
		} else {
			scope.Services = append(scope.Services, s.service)
		}
		fresh = fresh || !f.posted[s]
	}
	if len(w.Encode()) > maxWatchHeader {
		w.Follow.Services, w.Load.Services = nil, nil
		w.Follow.All, w.Load.All = true, !f.all
	}
	if !fresh && w.Since.Epoch != "" {
		w.Wait = min(patience/2, f.mirror.expire())
		if len(f.mirror.touched) > 0 {
			w.Wait = 0
		}
	}
	return w
}

// poll makes a request. If that is a long poll and a new subject is wanted
// meanwhile, it is cut short, and released is true.
func (f *fetcher) poll(ctx context.Context, server int, req wire.Request, long bool) (answer wire.Answer, released bool, err error) {
	endpoint := f.endpoints[server]
	if !long {
		answer, err = endpoint.Call(ctx, f.transport, req)
		return answer, false, err
	}
	polling, abandon := context.WithCancel(ctx)
	defer abandon()
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		answer, err = endpoint.Call(polling, f.transport, req)
	}()
	select {
	case <-answered:
		return answer, false, err
	case <-f.board.wanted:
	}
	// Asking the server to answer keeps the connection, which hanging up would
	// not. The request can overtake the poll, so it is repeated.
	release := wire.Request{Method: http.MethodGet, Path: "apps/delta", Patience: time.Second, Header: http.Header{wire.ReleaseHeader: {f.id}}}
	for wait := time.Millisecond; wait < idlePause; wait *= 4 {
		if _, err := endpoint.Call(ctx, f.transport, release); err != nil {
			break
		}
		pause(ctx, wait, answered)
		select {
		case <-answered:
			return answer, true, err
		default:
		}
	}
	abandon()
	<-answered
	return answer, true, err
}

// acceptWhole takes in a stock Eureka's registry.
func (f *fetcher) acceptWhole(server int, apps *wire.Applications, wanted map[subject]bool) {
	before, moved := len(f.mirror.entries), f.server >= 0 && server != f.server
	f.mirror.replace(apps, moved)
	// It gives no other sign of a restart between two polls.
	if !moved && 2*len(f.mirror.entries) < before {
		f.fail(errReset, wanted)
	}
	f.setNames(f.mirror.applications(), moved, wanted)
	f.server, f.stock, f.cursor, f.followed, f.all = server, true, wire.Cursor{}, nil, false
}

// acceptNews takes in an answer of virga's server.
func (f *fetcher) acceptNews(server int, watch wire.Watch, news wire.News, apps *wire.Applications, wanted map[subject]bool) {
	moved := f.server >= 0 && server != f.server
	if server == f.server && news.Cursor.Epoch != f.cursor.Epoch {
		f.fail(errReset, wanted)
	}
	f.all = watch.Follow.All
	followed := func(name string) bool { return f.all || wanted[subject{service: name}] }
	if news.Full {
		f.mirror.keepOnly(followed)
		f.mirror.replace(apps, moved)
	} else {
		f.mirror.apply(apps)
	}
	f.mirror.keepOnly(followed)
	if news.Names {
		f.setNames(listed(apps), moved, wanted)
	}
	f.server, f.stock, f.cursor, f.followed = server, false, news.Cursor, wanted
}

// setNames tells those who follow the names when another server lacks some, so
// that they do not believe it at once.
func (f *fetcher) setNames(names []string, moved bool, wanted map[subject]bool) {
	lost := func(name string) bool {
		_, found := slices.BinarySearch(names, name)
		return !found
	}
	if s := (subject{names: true}); moved && wanted[s] && slices.ContainsFunc(f.names, lost) {
		f.fail(errors.New("eureka: moved to a server that lacks some services"), map[subject]bool{s: true})
	}
	f.names = names
}

package eureka

import (
	"context"
	"net/http"
	"time"

	"github.com/virga/virga/registry/eureka/internal/wire"
)

// watch returns what to ask of a server.
func (f *fetcher) watch(server int, timeout time.Duration, wanted map[subject]bool) wire.Watch {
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
		fresh = fresh || !f.published[s]
	}
	if len(w.Encode()) > maxWatchHeader {
		w.Follow.Services, w.Load.Services = nil, nil
		w.Follow.All, w.Load.All = true, !f.all
	}
	if !fresh && w.Since.Epoch != "" {
		w.Wait = min(timeout/2, f.mirror.expire())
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
	case <-f.hub.wanted:
	}
	// Asking the server to answer keeps the connection open, while canceling the poll
	// would close it. The request can arrive before the poll, so it is repeated.
	release := wire.Request{Method: http.MethodGet, Path: "apps/delta", ReadTimeout: time.Second, Header: http.Header{wire.ReleaseHeader: {f.id}}}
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

// acceptNews applies an answer from virga's server.
func (f *fetcher) acceptNews(server int, watch wire.Watch, news wire.News, apps *wire.Applications, wanted map[subject]bool) {
	moved := f.server >= 0 && server != f.server
	restarted := server == f.server && news.Cursor.Epoch != f.cursor.Epoch
	f.all = watch.Follow.All
	followed := func(name string) bool { return f.all || wanted[subject{service: name}] }
	if news.Full {
		f.restarts++
		f.mirror.keepOnly(followed)
		if lost := f.mirror.replace(apps, moved); restarted && lost > 0 {
			f.fail(errReset, wanted)
		}
	} else {
		f.restarts = 0
		f.mirror.apply(apps)
	}
	f.mirror.keepOnly(followed)
	if news.Names {
		f.setNames(listed(apps), moved || restarted, wanted)
	}
	f.server, f.stock, f.cursor, f.followed = server, false, news.Cursor, wanted
}

package consulkv

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/transport/consulapi"
)

// errChanged is how the first watch to see a change ends the others.
var errChanged = errors.New("changed")

// Wait implements [configcenter.WatchedSource]. It holds two connections for
// each prefix, however many profiles there are, and returns nil only when the
// content has really changed.
func (s *Source) Wait(ctx context.Context, req configcenter.Request, version string) error {
	if s.settings.NoWatch {
		<-ctx.Done()
		return ctx.Err()
	}
	places := s.settings.places(req)
	group, ctx := errgroup.WithContext(ctx)
	watched := map[string]bool{}
	for _, p := range s.settings.layout(req) {
		if !watched[p.stem] {
			watched[p.stem] = true
			group.Go(func() error { return s.watch(ctx, p.stem, places, version) })
		}
	}
	if err := group.Wait(); !errors.Is(err, errChanged) {
		return err
	}
	return nil
}

// watch compares the content each time the index of the keys that start with
// stem has moved. That index also moves with a neighbour of a similar name, and
// with every write while there is no such key.
func (s *Source) watch(ctx context.Context, stem string, places []string, version string) error {
	for since := uint64(0); ; {
		index, err := s.consul.Query(ctx, "watch "+stem, since, func(q *api.QueryOptions) (*api.QueryMeta, error) {
			_, meta, err := s.consul.KV().Keys(stem, "/", q)
			return meta, err
		})
		// The index also goes back when Consul forgets a deleted key.
		if err != nil && !errors.Is(err, consulapi.ErrReset) {
			return err
		}
		if index != since {
			_, current, err := s.read(ctx, places)
			if err != nil {
				return err
			}
			if fetched := s.fetched.Load(); fetched != nil {
				version = *fetched
			}
			if current != version {
				return errChanged
			}
		}
		if since != 0 {
			select {
			case <-time.After(s.settings.WatchDelay):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		since = index
	}
}

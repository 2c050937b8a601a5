package consulkv

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/internal/transport/consulapi"
)

// A grant is what the ACL token may read. Consul leaves the rest out of an
// answer with no error, so that it looks like keys that do not exist.
type grant struct {
	open   []string // the places that it may read
	closed []string // those that it may not, or only in part
	filled []string // those in which it found keys
}

// askGrant finds out which places the token may read, given the pairs that it
// was shown.
func (s *Source) askGrant(ctx context.Context, places []string, pairs []*api.KVPair) (g grant, err error) {
	err = s.consul.Do(ctx, "check the ACL token", func(q *api.QueryOptions) error {
		for batch := range slices.Chunk(places, maxContexts) {
			denied, err := s.denied(batch, q)
			if err != nil {
				return err
			}
			for i, place := range batch {
				filled := slices.ContainsFunc(pairs, func(p *api.KVPair) bool { return holds(place, p.Key) })
				if filled {
					g.filled = append(g.filled, place)
				}
				if !denied[i] {
					g.open = append(g.open, place)
					denied[i], err = s.hidesKeys(place, q)
					if err != nil {
						return err
					}
				}
				if denied[i] {
					g.closed = append(g.closed, place)
				}
			}
		}
		return nil
	})
	return g, err
}

// denied tells, by position, the places that the token may not read. A check of
// a key's index changes nothing and, unlike a read in a transaction, is refused
// rather than filtered, whether or not the key exists.
func (s *Source) denied(places []string, q *api.QueryOptions) (map[int]bool, error) {
	var ops api.TxnOps
	for _, place := range places {
		ops = append(ops, &api.TxnOp{KV: &api.KVTxnOp{Verb: api.KVCheckIndex, Key: place}})
	}
	_, response, _, err := s.consul.Txn().Txn(ops, q)
	if err != nil {
		return nil, err
	}
	denied := map[int]bool{}
	for _, e := range response.Errors {
		denied[e.OpIndex] = strings.Contains(e.What, "Permission denied")
	}
	return denied, nil
}

// hidesKeys reports whether a rule denies some keys within a folder. Consul 1.7
// does not say.
func (s *Source) hidesKeys(place string, q *api.QueryOptions) (bool, error) {
	if !strings.HasSuffix(place, "/") {
		return false, nil
	}
	_, meta, err := s.consul.KV().Keys(place, "/", q)
	if consulapi.Status(err) == http.StatusForbidden { // listing can be a separate permission
		return false, nil
	}
	return err == nil && meta.ResultsFilteredByACLs, err
}

// check refuses a grant that leaves nothing to read, or that takes away a place
// whose keys are in use. Any other gap may be intended, and Spring accepts it.
func (g grant) check(before grant) error {
	lost := slices.DeleteFunc(slices.Clone(before.filled), func(place string) bool {
		return !slices.Contains(g.closed, place) || slices.Contains(g.filled, place) || slices.Contains(before.closed, place)
	})
	switch {
	case len(lost) > 0:
		return fmt.Errorf("the ACL token may no longer read %q", lost)
	case len(g.open)+len(g.filled) == 0:
		return fmt.Errorf("the ACL token may read none of %q", g.closed)
	}
	return nil
}

// Package consulkv reads configuration from Consul's key-value store, laid out
// as spring-cloud-consul lays it out, and watches it for changes.
//
// For an application shop with the profile prod, these are read, and the first
// to have a key wins:
//
//	config/shop,prod/
//	config/shop/
//	config/application,prod/
//	config/application/
//
// Where an application file imports "consul:", the profile's contexts both rank
// above the other two, as they do in Spring.
package consulkv

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/transport/consulapi"
)

// An Agent says how to reach Consul. It is the same type as in registry/consul:
// an Address (host:port or a URL), an ACL Token, the PEM files CAFile, CertFile
// and KeyFile, a TLS ServerName, the Timeout of a request (10 s) and the WaitTime
// of a blocking one (30 s).
type Agent = consulapi.Agent

// A Format says how a context, such as config/shop, holds its properties.
type Format string

const (
	// KeyValue has one key for each: config/shop/db/url is db.url.
	KeyValue Format = "key-value"
	// YAML has one document, at config/shop/data.
	YAML Format = "yaml"
	// Properties has one Java properties file there.
	Properties Format = "properties"
	// Files has keys named like files, such as config/shop.yml and
	// config/shop-prod.properties.
	Files Format = "files"
)

// Settings configure a Source. The zero value has Spring's defaults.
type Settings struct {
	Agent Agent
	// Format is KeyValue if empty.
	Format Format
	// Prefixes are the folders that hold the contexts, and later ones win. None
	// means "config", and "" is the root.
	Prefixes []string
	// Name replaces the application's name.
	Name string
	// DefaultContext is read by every application. Empty means "application".
	DefaultContext string
	// ProfileSeparator stands between a name and a profile. Empty means ",".
	// Files also have "-".
	ProfileSeparator string
	// DataKey holds a context's YAML or Properties. Empty means "data".
	DataKey string
	// Contexts, if any, are whole paths that are read in place of those made of
	// prefix, name and profile. Later ones win.
	Contexts []string

	// Optional lets an application start while Consul cannot be read.
	Optional bool
	// NoWatch leaves changes unread until a refresh is asked for.
	NoWatch bool
	// WatchDelay is the pause after a write that did not concern this
	// application. Zero means 250 ms.
	WatchDelay time.Duration

	// Logger logs which contexts the token may not read. Nil means slog.Default.
	Logger *slog.Logger
}

// Validate reports the first setting that cannot work.
func (s Settings) Validate() error {
	if !slices.Contains([]Format{"", KeyValue, YAML, Properties, Files}, s.Format) {
		return fmt.Errorf("consul: format %q is not %s, %s, %s or %s", s.Format, KeyValue, YAML, Properties, Files)
	}
	if s.WatchDelay < 0 {
		return fmt.Errorf("consul: watch delay %v is negative", s.WatchDelay)
	}
	for _, context := range s.Contexts {
		if strings.Trim(context, "/") == "" { // a transaction cannot read the root
			return fmt.Errorf("consul: context %q names no folder", context)
		}
	}
	return s.Agent.Validate()
}

// A Source is a [configcenter.WatchedSource] and a [configcenter.ImportedSource] for
// one application.
type Source struct {
	settings Settings
	consul   *consulapi.Client
	// fetched is the version that Fetch last saw, even if it could not be parsed.
	fetched atomic.Pointer[string]

	// Owned by Fetch.
	written uint64 // the index of the latest write among the keys last fetched
	grant   grant
}

// New returns a Source without contacting Consul. The caller must Close it.
func New(s Settings) (*Source, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	s.Format = cmp.Or(s.Format, KeyValue)
	s.DefaultContext = cmp.Or(s.DefaultContext, "application")
	s.ProfileSeparator = cmp.Or(s.ProfileSeparator, ",")
	s.DataKey = cmp.Or(s.DataKey, "data")
	s.WatchDelay = cmp.Or(s.WatchDelay, 250*time.Millisecond)
	s.Logger = cmp.Or(s.Logger, slog.Default())
	if len(s.Prefixes) == 0 {
		s.Prefixes = []string{"config"}
	}
	consul, err := consulapi.Open(s.Agent, 2, s.Logger)
	if err != nil {
		return nil, err
	}
	return &Source{settings: s, consul: consul}, nil
}

// Close closes the Source's connections. Close what uses it first. It never fails.
func (s *Source) Close() error {
	s.consul.Close()
	return nil
}

// Optional reports whether an application may start without this source.
func (s *Source) Optional() bool { return s.settings.Optional }

// Fetch implements [configcenter.Source]. It reads all contexts in one
// transaction, so it never sees half of another transaction. Contexts that the
// token may not read are left out with a warning, unless that is all of them, or
// they were read before.
func (s *Source) Fetch(ctx context.Context, req configcenter.Request) (configcenter.Content, error) {
	places := s.settings.places(req)
	pairs, version, err := s.read(ctx, places)
	if err != nil {
		return configcenter.Content{}, err
	}
	s.fetched.Store(&version)
	now, err := s.askGrant(ctx, places, pairs)
	if err == nil {
		err = s.consul.Wrap("read configuration", now.check(s.grant))
	}
	if err == nil && len(pairs) == 0 {
		err = s.confirmEmpty(ctx, now.open[0])
	}
	if err != nil {
		return configcenter.Content{}, err
	}
	if len(now.closed) > 0 && !slices.Equal(now.closed, s.grant.closed) {
		s.settings.Logger.WarnContext(ctx, "the Consul ACL token may not read all of these contexts; what it cannot read is left out of the configuration",
			"contexts", now.closed)
	}
	s.grant, s.written = now, 0
	for _, p := range pairs {
		s.written = max(s.written, p.ModifyIndex)
	}
	content := configcenter.Content{Version: version}
	var budget props.Budget
	for _, place := range places {
		layers, err := s.settings.layers(place, pairs, req, &budget)
		if err != nil {
			return configcenter.Content{}, err
		}
		content.Layers = append(content.Layers, layers...)
	}
	return content, nil
}

// confirmEmpty distinguishes keys that were deleted, or never there, from a Consul
// that has lost its data, which must not strip an application of its configuration.
func (s *Source) confirmEmpty(ctx context.Context, place string) error {
	return s.consul.Do(ctx, "read "+place, func(q *api.QueryOptions) error {
		_, meta, err := s.consul.KV().Get(place, q)
		if err == nil && meta.LastIndex < s.written {
			return fmt.Errorf("all keys are gone, and %w", consulapi.ErrReset)
		}
		return err
	})
}

// maxContexts is the most operations that every version of Consul takes in one
// transaction.
const maxContexts = 64

// read returns what the places hold, sorted by key, and a digest of it.
func (s *Source) read(ctx context.Context, places []string) (pairs []*api.KVPair, version string, err error) {
	var ops api.TxnOps
	for _, place := range places {
		if s.settings.Format == Files { // one operation covers every extension
			place = place[:strings.LastIndexByte(place, '.')+1]
		}
		if !slices.ContainsFunc(ops, func(op *api.TxnOp) bool { return op.KV.Key == place }) {
			ops = append(ops, &api.TxnOp{KV: &api.KVTxnOp{Verb: api.KVGetTree, Key: place}})
		}
	}
	if len(ops) > maxContexts {
		return nil, "", fmt.Errorf("consul: prefixes and profiles make %d contexts, and the limit is %d", len(ops), maxContexts)
	}
	err = s.consul.Do(ctx, "read configuration", func(q *api.QueryOptions) error {
		ok, response, _, err := s.consul.Txn().Txn(ops, q)
		if err != nil {
			return err
		}
		if !ok {
			var reasons []error
			for _, e := range response.Errors {
				reasons = append(reasons, errors.New(e.What))
			}
			return fmt.Errorf("refused: %w", errors.Join(reasons...))
		}
		for _, r := range response.Results {
			if r.KV != nil && slices.ContainsFunc(places, func(place string) bool { return holds(place, r.KV.Key) }) {
				pairs = append(pairs, r.KV)
			}
		}
		return nil
	})
	slices.SortFunc(pairs, func(a, b *api.KVPair) int { return cmp.Compare(a.Key, b.Key) })
	pairs = slices.CompactFunc(pairs, func(a, b *api.KVPair) bool { return a.Key == b.Key })
	digest := sha256.New()
	for _, p := range pairs {
		fmt.Fprintf(digest, "%q%d:%s", p.Key, len(p.Value), p.Value)
	}
	return pairs, fmt.Sprintf("%x", digest.Sum(nil)[:10]), err
}

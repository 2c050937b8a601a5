// Package oauth2client gives a service's outgoing calls a bearer token: the
// caller's, or one of the service's own from the client credentials grant.
package oauth2client

import (
	"context"
	"log/slog"
	"net/http"
	"sync"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/auth/internal/issuer"
	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/tokenkeys"
	"github.com/virga/virga/service"
)

// Module adds a token to the calls that the service's client makes to the services
// that are named for one:
//
//	virga.client.services.ledger.oauth2.relay: true          # the token of auth.Caller
//	virga.client.services.stock.oauth2.registration: orders  # a token of our own
//
// A registration is one under spring.security.oauth2.client.registration. The module
// also reads spring.cloud.openfeign.oauth2. Changes to the keys apply at once.
func Module() service.Module { return service.Module{Name: "oauth2client", Start: start} }

// A config holds the settings in a snapshot, and the keys that they were read from.
type config struct {
	calls tokenkeys.Calls
	keys  []string
}

func start(svc *service.Service) error {
	live, err := configcenter.Derive(svc.Config(), func(snapshot *configcenter.Snapshot) (config, error) {
		r := springkeys.NewReader(snapshot)
		calls := tokenkeys.Outgoing(r)
		return config{calls, r.Keys()}, r.Err()
	})
	if err != nil {
		return err
	}
	f := newFetcher(svc.Logger())
	svc.OnClose(f.close)
	var current *table
	live.Follow(func(c config) {
		svc.ClaimKeys(c.keys...)
		current = newTable(c.calls, f, current)
		svc.Client().SetTokenSource(current.token)
	})
	return nil
}

// A table chooses the token for each call, under one configuration.
type table struct {
	tokenkeys.Calls
	sources map[tokenkeys.Registration]*source
	log     *slog.Logger
	warned  sync.Map // the services with a fixed URL that OtherTyped has left out
}

// newTable keeps the tokens that old, which may be nil, has for unchanged registrations.
func newTable(calls tokenkeys.Calls, f *fetcher, old *table) *table {
	t := &table{Calls: calls, sources: map[tokenkeys.Registration]*source{}, log: f.log}
	add := func(reg *tokenkeys.Registration) {
		switch {
		case reg == nil:
		case old != nil && old.sources[*reg] != nil:
			t.sources[*reg] = old.sources[*reg]
		default:
			t.sources[*reg] = &source{Registration: *reg, fetcher: f}
		}
	}
	for _, grant := range calls.Services {
		add(grant.Registration)
	}
	for _, reg := range calls.Typed {
		add(&reg)
	}
	add(calls.OtherTyped)
	return t
}

func (t *table) token(ctx context.Context, to client.Destination) (client.Token, error) {
	switch grant := t.grantFor(to); {
	case grant.Relay:
		return client.Token{Value: auth.Caller(ctx).Token()}, nil
	case grant.Registration != nil:
		return t.sources[*grant.Registration].token(ctx)
	}
	return client.Token{}, nil
}

func (t *table) grantFor(to client.Destination) tokenkeys.Grant {
	if grant, named := t.Services.For(to.Service); named || !to.Typed {
		return grant
	}
	if reg, named := t.Typed.For(to.Service); named {
		return tokenkeys.Grant{Registration: &reg}
	}
	if t.OtherTyped == nil || !to.FixedURL {
		return tokenkeys.Grant{Registration: t.OtherTyped}
	}
	// Spring would send the token, but a fixed URL may well be another company's.
	if _, warned := t.warned.LoadOrStore(to.Service, true); !warned {
		t.log.Warn("calls to a fixed URL get no token from OpenFeign's keys", "service", to.Service,
			"fix", "set virga.client.services.["+to.Service+"].oauth2.registration to send one, or .relay=false to send none")
	}
	return tokenkeys.Grant{}
}

// A fetcher owns the goroutines and the connections that get tokens.
type fetcher struct {
	http *http.Client
	log  *slog.Logger

	mu      sync.Mutex // orders start and close
	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
}

func newFetcher(log *slog.Logger) *fetcher {
	f := &fetcher{http: issuer.NewClient(), log: log}
	f.life, f.end = context.WithCancel(context.Background())
	return f
}

// start runs fetch in the background, and reports false if f is closed.
func (f *fetcher) start(fetch func(context.Context)) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.life.Err() != nil {
		return false
	}
	f.running.Go(func() {
		ctx, cancel := context.WithTimeout(f.life, issuer.Timeout)
		defer cancel()
		fetch(ctx)
	})
	return true
}

func (f *fetcher) close() {
	f.mu.Lock()
	f.end()
	f.mu.Unlock()
	f.running.Wait()
	f.http.CloseIdleConnections()
}

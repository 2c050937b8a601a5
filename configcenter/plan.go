package configcenter

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

const maxRemoteImports = 100

// A plan is the local sources, and what they say to ask of the remote ones. Only
// its disk changes, under Config.work.
type plan struct {
	disk     *disk
	local    inputs
	snapshot *Snapshot  // of the local sources alone
	included []Property // as in tree
	name     string
	nameErr  error             // matters only if a source is to be asked
	servers  []*serverSettings // highest first
	scope    string            // of the other sources
}

// newPlan reads the local files from d.
func (c *Config) newPlan(d *disk) (*plan, error) {
	t := tree{disk: d, base: c.base, remote: func(*tree, Import) ([]*contributor, error) { return nil, nil }}
	if err := t.grow(c.opts.Files); err != nil {
		return nil, err
	}
	p := &plan{disk: d, local: t.inputs(t.ranked()), included: t.included, scope: scopeOf(c.sources)}
	if len(p.local.imports) > maxRemoteImports {
		return nil, p.local.imports[maxRemoteImports].Property.Errorf("more than %d imports name remote sources", maxRemoteImports)
	}
	p.snapshot = p.local.build()
	k := keyReader{s: p.snapshot}
	p.name = k.text("spring.application.name", "application")
	if c.opts.Offline {
		return p, nil
	}
	p.nameErr = k.err
	imports := p.importsOf(serverScheme)
	if len(imports) == 0 {
		imports = []Import{{}} // bootstrap mode
	}
	for _, i := range slices.Backward(imports) {
		if _, err := c.findServer(p, &p.servers, i); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *plan) importsOf(scheme string) []Import {
	return slices.DeleteFunc(p.snapshot.Imports(), func(i Import) bool { return i.Scheme != scheme })
}

// findServer returns the index of an import's config server in servers, to which it
// adds one that is new. It returns -1 if the server is not in use.
func (c *Config) findServer(p *plan, servers *[]*serverSettings, i Import) (int, error) {
	all := p.importsOf(serverScheme)
	if n := slices.IndexFunc(all, replacesOthers); n >= 0 {
		if replacesOthers(i) && slices.ContainsFunc(all, func(other Import) bool { return !replacesOthers(other) }) {
			return -1, nil
		}
		i = all[n]
	}
	server, err := readServerSettings(p.snapshot, i, p.name)
	if server == nil || err != nil {
		return -1, err
	}
	if c.opts.Discover == nil && len(server.urls) > 0 {
		server.service = ""
	}
	if server.service != "" && c.opts.Discover == nil {
		key, _ := p.snapshot.Lookup("spring.cloud.config.discovery.enabled")
		return -1, key.Errorf("there is no registry in which to find the config server; set spring.cloud.config.uri")
	}
	if server.name == "" {
		return -1, p.nameErr
	}
	if n := slices.IndexFunc(*servers, func(s *serverSettings) bool { return reflect.DeepEqual(s, server) }); n >= 0 {
		return n, nil
	}
	*servers = append(slices.Clip(*servers), server)
	return len(*servers) - 1, nil
}

// replacesOthers reports whether an import's server takes the place of every other.
func replacesOthers(i Import) bool {
	_, query, _ := strings.Cut(i.Location, "?")
	return slices.Contains(strings.Split(query, "&"), "replace=true")
}

// identity keeps a last-good copy from serving another service, profile or branch.
func (p *plan) identity() string {
	id := fmt.Sprint(p.name, " ", orDefault(p.local.profiles))
	if len(p.servers) > 0 {
		server := p.servers[0]
		id += fmt.Sprint(" ", server.name, "/", server.profilesFor(p.local.profiles), server.labels)
	}
	return id + p.scope
}

func scopeOf(sources []Source) (scope string) {
	for _, source := range sources {
		if scoped, ok := source.(ScopedSource); ok {
			scope += " " + scoped.Scope()
		}
	}
	return scope
}

// inputs returns the layers, the profiles and the remote imports of a grown tree.
func (t *tree) inputs(ranked []*contributor) inputs {
	in := t.base
	in.profiles = t.profiles
	for _, c := range ranked {
		in.layers = append(in.layers, c.Layer)
		for _, i := range c.imports {
			if i.isRemote() {
				in.imports = append(in.imports, i.Import)
			}
		}
	}
	return in
}

package configcenter

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/virga/virga/internal/spring/props"
)

// An arranger ranks the layers of the remote sources among the local files.
type arranger struct {
	config  *Config
	plan    *plan
	servers []*serverSettings
	ask     func(query) Content
}

// arrange returns the inputs of a whole configuration. It calls ask for each remote
// answer when it needs it, since one answer may activate the profiles for the next.
func (c *Config) arrange(p *plan, d *disk, ask func(query) Content) (inputs, error) {
	if c.opts.Offline || len(p.servers)+len(c.sources)+len(p.local.imports) == 0 {
		return p.local, nil
	}
	a := arranger{c, p, p.servers, ask}
	t := tree{disk: d, base: c.base, remote: a.follow, included: p.included}
	if err := t.grow(c.opts.Files); err != nil {
		return inputs{}, err
	}
	ranked := mergeNamesakes(t.ranked())

	// What no import names ranks as in Spring's bootstrap mode.
	var server, others []*contributor
	if len(p.servers) > 0 && !p.servers[0].imported {
		server = a.contributors(a.serverQuery(0, t.profiles, false))
	}
	for index := range c.sources {
		q := a.sourceQuery(index, t.profiles)
		if layers := a.contributors(q); len(q.Imports) == 0 {
			others = append(others, layers...)
		}
	}
	slices.Reverse(server)
	slices.Reverse(others)
	if unnamed := slices.Concat(others, server); yieldsToLocal(unnamed) {
		return t.inputs(slices.Concat(unnamed, ranked)), nil
	}
	top := len(ranked) // just above the highest file
	for top > 0 && (ranked[top-1].origin != nil || ranked[top-1].size() == 0) {
		top--
	}
	return t.inputs(slices.Concat(ranked[:top], others, ranked[top:], server)), nil
}

// yieldsToLocal reports whether remote layers ask to rank below the files.
func yieldsToLocal(remote []*contributor) bool {
	var in inputs
	for _, c := range remote {
		in.layers = append(in.layers, c.under("spring.cloud.config."))
	}
	k := keyReader{s: in.build()}
	return k.flag("spring.cloud.config.override-none", false) && k.flag("spring.cloud.config.allow-override", true)
}

// contributors returns the layers of an answer, highest first. They import nothing.
func (a *arranger) contributors(q query) (all []*contributor) {
	for _, layer := range a.ask(q).Layers {
		all = append(all, &contributor{Layer: layer, origin: &q.slot, bound: true})
	}
	return all
}

func (a *arranger) serverQuery(index int, profiles []string, early bool) query {
	server := a.servers[index]
	return query{slot{true, index, early}, Request{Name: a.plan.name, Profiles: orDefault(profiles)}, server, !server.required}
}

func (a *arranger) sourceQuery(index int, profiles []string) query {
	q := query{slot: slot{index: index}, Request: Request{Name: a.plan.name, Profiles: orDefault(profiles), Platform: a.config.base.env.platform()}}
	if source, ok := a.config.sources[index].(ImportedSource); ok {
		imports := a.plan.importsOf(source.Scheme())
		for _, i := range imports {
			q.Imports = append(q.Imports, i.Location)
		}
		q.optional = len(imports) > 0 && !slices.ContainsFunc(imports, func(i Import) bool { return !i.Optional })
	}
	if source, ok := a.config.sources[index].(interface{ Optional() bool }); ok {
		q.optional = q.optional || source.Optional()
	}
	return q
}

// follow returns the layers of a remote import, highest first.
func (a *arranger) follow(t *tree, i Import) ([]*contributor, error) {
	if i.Scheme == serverScheme {
		return a.followServer(t, i)
	}
	if t.phase < profilesKnown || !t.once(i.Scheme+":"+i.Location) {
		return nil, nil
	}
	if !slices.ContainsFunc(a.plan.importsOf(i.Scheme), func(local Import) bool { return local.Location == i.Location }) && !i.Optional {
		return nil, i.Property.Errorf("%s: cannot be imported for a profile that only the config server activates", i.Scheme)
	}
	for index, source := range a.config.sources {
		if source, ok := source.(ImportedSource); ok && source.Scheme() == i.Scheme {
			q := a.sourceQuery(index, t.profiles)
			if !slices.Contains(q.Imports, i.Location) {
				return nil, nil
			}
			return slices.DeleteFunc(a.contributors(q), func(c *contributor) bool {
				var n int
				n, c.forProfile = source.Place(q.Request, c.Name)
				return q.Imports[n] != i.Location
			}), nil
		}
	}
	if i.Optional || i.Scheme == "consul" { // Consul has keys that turn it off
		return nil, nil
	}
	return nil, i.Property.Errorf("cannot import from %s: (the known schemes are file:, configtree:, env:, configserver:, consul: and those of the service's modules)", i.Scheme)
}

// followServer asks a config server twice, as Spring does: for the default profile,
// whose plain files may define profile groups, and then for the active ones.
func (a *arranger) followServer(t *tree, i Import) (all []*contributor, _ error) {
	index, err := a.config.findServer(a.plan, &a.servers, i)
	if index < 0 {
		return nil, err
	}
	server := a.servers[index]
	for _, early := range []bool{false, true} {
		profiles, own := t.profiles, t.profiles
		if early {
			profiles, own = nil, []string{server.profilesFor(nil)}
		}
		if !early && t.phase < profilesKnown || !t.once(fmt.Sprint(serverScheme, ":", index, "/", server.profilesFor(profiles))) {
			continue
		}
		for _, c := range a.contributors(a.serverQuery(index, profiles, early)) {
			c.forProfile = c.Name == "overrides" || namesProfile(c.Name, own)
			c.groupsOnly = server.profiles == "" // Spring refuses to start if such a layer chooses profiles
			if c.selector, err = c.selectors(); err != nil {
				return nil, err
			}
			all = append(all, c)
		}
	}
	return all, nil
}

// namesProfile reports whether the name of a config server's layer has one of the
// profiles in it. The protocol has no better sign of a profile's own file.
func namesProfile(layer string, profiles []string) bool {
	return slices.ContainsFunc(profiles, func(profile string) bool {
		named, _ := regexp.MatchString(`[-,]`+regexp.QuoteMeta(profile)+`\b`, layer)
		return named && profile != defaultProfile
	})
}

// selectors returns a document with the keys that say when a remote layer applies.
func (l Layer) selectors() (props.Document, error) {
	var keys []props.Property
	for _, p := range l.under("spring.config.activate.").Properties {
		keys = append(keys, props.Property{Key: p.Key, Value: p.Value, Line: p.Line})
	}
	return props.NewDocument(l.Name, keys)
}

// mergeNamesakes keeps one layer of each name from the answers of config servers.
// As in Spring, it ranks at the lowest of its places.
func mergeNamesakes(ranked []*contributor) []*contributor {
	lowest := map[string]*contributor{}
	return slices.DeleteFunc(ranked, func(c *contributor) bool {
		if c.origin == nil || !c.origin.server {
			return false
		}
		low := lowest[c.Name]
		if low == nil || *low.origin == *c.origin {
			lowest[c.Name] = c
			return false
		}
		if low.origin.index == c.origin.index && !c.origin.early {
			low.Layer = c.Layer // a commit between the two answers must not apply in part
		}
		return true
	})
}

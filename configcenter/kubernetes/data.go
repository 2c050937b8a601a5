package kubernetes

import (
	"encoding/base64"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/transport/kubeapi"
)

// An object is a ConfigMap, or a Secret, whose values are in base64.
type object struct {
	kubeapi.Object
	Data map[string]string
}

// A reader gathers the properties of one selector's objects. As in Spring they form one
// layer, so a later list replaces only as many items as it has.
type reader struct {
	req    configcenter.Request
	budget *props.Budget
	log    *slog.Logger

	properties []configcenter.Property
	position   map[string]int // by key
}

func isFile(key string) bool { return slices.Contains(props.Extensions(), path.Ext(key)) }

// keysOf returns the keys of an object that apply, lowest first. A file that is alone
// applies whatever its name. Otherwise the application's file comes first, then those of
// its profiles, and then the keys that are not files.
func (r *reader) keysOf(o object, origin string) []string {
	keys := slices.Sorted(maps.Keys(o.Data))
	if len(keys) == 1 {
		return keys
	}
	stems := []string{r.req.Name}
	for _, profile := range r.req.Profiles {
		stems = append(stems, r.req.Name+"-"+profile)
	}
	rank := func(key string) int {
		if !isFile(key) {
			return len(stems)
		}
		return slices.Index(stems, strings.TrimSuffix(key, path.Ext(key)))
	}
	var applied []string
	for _, key := range keys {
		if rank(key) >= 0 {
			applied = append(applied, key)
		} else if !strings.HasPrefix(key, r.req.Name+"-") {
			r.log.Warn("this file is not read: beside other keys, a file must be named after the application", "file", origin+key, "application", r.req.Name)
		}
	}
	slices.SortStableFunc(applied, func(a, b string) int { return rank(a) - rank(b) })
	return applied
}

// read adds the properties of an object of the listing.
func (r *reader) read(o object, l listing) error {
	secret := l.query.Resource == kubeapi.Secrets
	origin := "kubernetes:" + l.query.Resource.Name + "/" + o.Key() + "/"
	prefix := l.selector.Prefix
	if prefix == "" && l.selector.NameAsPrefix {
		prefix = o.Metadata.Name
	}
	if prefix != "" {
		prefix += "."
	}
	for _, key := range r.keysOf(o, origin) {
		found, err := r.parse(origin+key, key, o.Data[key], secret)
		if err != nil {
			return err
		}
		for _, p := range found {
			r.set(configcenter.Property{Key: prefix + p.Key, Value: p.Value, Source: origin + key, Line: p.Line, Secret: secret})
		}
	}
	return nil
}

// parse returns the properties in one entry of an object, lowest first.
func (r *reader) parse(name, key, value string, secret bool) ([]props.Property, error) {
	data := []byte(value)
	if secret {
		var err error
		if data, err = base64.StdEncoding.DecodeString(value); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if !isFile(key) {
		text, err := props.Text(data)
		value = string(text)
		if secret { // as Java's trim does
			value = strings.TrimFunc(value, func(r rune) bool { return r <= ' ' })
		}
		if err == nil {
			err = r.budget.Add(key, value)
		}
		if err != nil {
			return nil, &props.Error{File: name, Err: err}
		}
		return []props.Property{{Key: key, Value: value}}, nil
	}
	documents, err := props.Parse(name, data)
	if err != nil {
		return nil, err
	}
	var found []props.Property
	for _, d := range documents {
		if d.Active(r.req.Profiles) && d.OnPlatform(r.req.Platform) {
			found = append(found, d.Properties...)
		}
	}
	return found, r.budget.AddFile(name, len(data), documents)
}

func (r *reader) set(p configcenter.Property) {
	if i, ok := r.position[p.Key]; ok {
		r.properties[i] = p
		return
	}
	r.position[p.Key] = len(r.properties)
	r.properties = append(r.properties, p)
}

package servicetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/spring/props"
)

// All stands for every service in [Fleet.Configure]. It is the name under which
// a config server keeps what they share.
const All = "application"

// A property is a key that a test has set.
type property struct{ key, value string }

// Configure changes what the config server holds for the named service, or for
// [All], and returns once each running instance holds the change. Those that
// start later get it too. Each of keys is "key=value", or a bare key to take
// back an earlier one.
//
// If an instance refuses the change, or has one of the keys from a source that
// outranks it, the error says why and the whole change is withdrawn.
func (f *Fleet) Configure(service string, keys ...string) error {
	f.t.Helper()
	if service == "" || strings.ContainsAny(service, `/\=`) || service[0] == '.' {
		return fmt.Errorf("servicetest: %q is not the name of a service", service)
	}
	f.configuring.Lock()
	defer f.configuring.Unlock()

	before := f.files[service]
	after, set := slices.Clone(before), []string{}
	for _, entry := range keys {
		key, value, valued := strings.Cut(strings.TrimPrefix(entry, "--"), "=")
		same := func(other string) bool { return props.Canonical(other) == props.Canonical(key) }
		switch at := slices.IndexFunc(after, func(p property) bool { return same(p.key) }); {
		case key == "" || strings.ContainsAny(key, " \t\n") || !valued && at < 0:
			return fmt.Errorf("servicetest: %q is neither key=value nor a key that was set before", key)
		case !valued:
			after, set = slices.Delete(after, at, at+1), slices.DeleteFunc(set, same)
		case at < 0:
			after, set = append(after, property{key, value}), append(set, key)
		default:
			after[at], set = property{key, value}, append(set, key)
		}
	}
	err := f.publish(service, after, set)
	if err != nil {
		_ = f.publish(service, before, nil) // can only fail as the change did
	}
	return err
}

// publish replaces a service's file, refreshes the fleet, and checks that the
// keys that were set are in force.
func (f *Fleet) publish(service string, file []property, set []string) error {
	f.t.Helper()
	f.files[service] = file
	if err := writeProperties(filepath.Join(f.configFolder(), service+".yml"), file); err != nil {
		return fmt.Errorf("servicetest: %w", err)
	}
	ctx, cancel := context.WithTimeout(f.context(), waitTimeout)
	defer cancel()
	var failures []error
	for _, inst := range f.all() {
		m := inst.member()
		if m == nil || m.Config().Status().Version == "" && m.Role != "" { // no client of the config server
			continue
		}
		// Any instance may read the file, under spring.cloud.config.name or as a profile's.
		_, err := m.Config().Refresh(ctx)
		if err == nil && (service == All || service == m.Name()) {
			err = f.checkInForce(m, set)
		}
		if err != nil && inst.member() == m {
			failures = append(failures, fmt.Errorf("%s: %w", inst.log.label, err))
		}
	}
	return errors.Join(failures...)
}

func (f *Fleet) checkInForce(m *platform.Member, keys []string) error {
	for _, key := range keys {
		switch p, found := m.Config().Snapshot().Lookup(key); {
		case !found:
			return fmt.Errorf("%s has not arrived: the instance does not ask the config server for this name", key)
		case !strings.Contains(p.Source, filepath.Base(f.configFolder())):
			return fmt.Errorf("%s is also set in %s, which outranks Configure", key, p.Origin())
		}
	}
	return nil
}

// writeProperties keeps their order, on which that of a gateway's routes depends.
func writeProperties(path string, file []property) error {
	doc := yaml.Node{Kind: yaml.MappingNode}
	for _, p := range file {
		for _, text := range []string{p.key, p.value} {
			doc.Content = append(doc.Content, &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text})
		}
	}
	data, err := yaml.Marshal(&doc)
	if err != nil {
		return err
	}
	// An instance that is starting may be reading it.
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

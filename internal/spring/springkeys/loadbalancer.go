package springkeys

import (
	"cmp"
	"errors"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/lb"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
)

const (
	loadBalancer = "spring.cloud.loadbalancer."
	simpleClient = "spring.cloud.discovery.client.simple."
)

// loadBalancer returns the service's own key and then the global one.
func (k callKeys) loadBalancer(key string) []string {
	return k.scoped(loadBalancer+"clients."+k.name+"."+key, loadBalancer+key)
}

// byService returns the keys of a map whose entries are services and "default".
func (k callKeys) byService(key string) (all []string) {
	for _, prefix := range k.loadBalancer(key + ".") {
		all = append(all, k.scoped(prefix+k.name, prefix+"default")...)
	}
	return all
}

// loadBalancerServices returns the services that LoadBalancer's keys name.
func (k callKeys) loadBalancerServices() []string {
	inMaps := slices.Concat(k.Names(loadBalancer+"hint"), k.Names(loadBalancer+"health-check.path"))
	return slices.Concat(
		k.Names(loadBalancer+"clients", "configurations", "retry", "hint", "hint-header-name", "sticky-session", "health-check", "subset"),
		SimpleServices(k.Reader),
		slices.DeleteFunc(inMaps, func(name string) bool { return names.Fold(name) == "default" }),
	)
}

// configuration returns the value of "configurations" in lower case. One that
// names a team's own Java configuration counts as none and stays unread.
func (k callKeys) configuration() string {
	var first string
	for _, key := range slices.Backward(k.loadBalancer("configurations")) {
		p, _ := k.snapshot.Lookup(key)
		switch {
		case isOneOf(p.Value, "default zone-preference health-check request-based-sticky-session same-instance-preference weighted subset"):
			k.mark(p)
			first = strings.ToLower(strings.TrimSpace(p.Value))
		case isSet(p):
			first = ""
		}
	}
	return first
}

func (k callKeys) backoff(retry *client.Retry) {
	first := Or(k.Reader, 5*time.Millisecond, within(0), k.loadBalancer("retry.backoff.min-backoff")...)
	longest := Or(k.Reader, max(first, retry.MaxBackoff), within(0), k.loadBalancer("retry.backoff.max-backoff")...)
	if Or(k.Reader, false, Bool, k.loadBalancer("retry.backoff.enabled")...) {
		retry.Backoff, retry.MaxBackoff = min(first, longest), longest
	}
}

func (k callKeys) subset() lb.Subset {
	subset := lb.Subset{
		Size: Or(k.Reader, 100, Int(1, math.MaxInt32), k.loadBalancer("subset.size")...),
		Key:  Or(k.Reader, "", Text, k.loadBalancer("subset.instance-id")...),
	}
	if k.configuration() != "subset" {
		return lb.Subset{}
	}
	return subset
}

// affinity turns hints on where one of their keys is set. Spring needs Java code
// for that, which a team that sets the keys has written.
func (k callKeys) affinity() *client.Affinity {
	r, a := k.Reader, &client.Affinity{}
	hint, hasHint := Get(r, Text, k.byService("hint")...)
	header, hasHeader := Get(r, From(token), k.loadBalancer("hint-header-name")...)
	if hasHint || hasHeader {
		a.Hint, a.HintHeader = cmp.Or(hint, "default"), cmp.Or(header, "X-SC-LB-Hint")
	}
	cookie := Or(r, "sc-lb-instance-id", From(token), k.loadBalancer("sticky-session.instance-id-cookie-name")...)
	if k.configuration() == "request-based-sticky-session" {
		a.Cookie = cookie
	}
	if Or(r, false, Bool, k.loadBalancer("sticky-session.add-service-instance-cookie")...) {
		a.SendCookie = cookie
	}
	return a
}

func token(name string) (string, error) {
	if !httpguts.ValidHeaderFieldName(name) {
		return "", errors.New("the name of a header or a cookie cannot hold spaces or separators")
	}
	return name, nil
}

func (k callKeys) healthCheck() *client.HealthCheck {
	r := k.Reader
	key := func(name string) []string { return k.loadBalancer("health-check." + name) }
	h := &client.HealthCheck{
		Path:     Or(r, "/actuator/health", From(healthPath), k.byService("health-check.path")...),
		Port:     Or(r, 0, Int(1, math.MaxUint16), key("port")...),
		Interval: Or(r, 25*time.Second, within(time.Millisecond), key("interval")...),
	}
	// Spring checks instances each time that it fetches them, so that may be the only rhythm.
	refetch := Or(r, 25*time.Second, within(time.Millisecond), key("refetch-instances-interval")...)
	repeats, refetches := Or(r, true, Bool, key("repeat-health-check")...), Or(r, false, Bool, key("refetch-instances")...)
	if refetches && (!repeats || refetch < h.Interval) {
		h.Interval = refetch
	}
	// As in Spring, an empty path exempts a service.
	exempt := k.name != "" && slices.ContainsFunc(key("path."+k.name), func(key string) bool {
		p, ok := k.snapshot.Lookup(key)
		return ok && !isSet(p)
	})
	if k.configuration() != "health-check" || exempt {
		return &client.HealthCheck{}
	}
	return h
}

func healthPath(text string) (string, error) {
	path := "/" + strings.TrimPrefix(strings.TrimSpace(text), "/")
	if _, err := url.ParseRequestURI(path); err != nil {
		return "", errors.New("want a path, such as /actuator/health")
	}
	return path, nil
}

// simpleInstances reads the service's instances in Spring's SimpleDiscoveryClient.
func (k callKeys) simpleInstances() (instances []registry.Instance) {
	r, list := k.Reader, simpleClient+"instances."+k.name
	for _, index := range k.Names(list) {
		item := list + "." + index
		if _, ok := r.Lookup(item+".uri", item+".host"); !ok {
			r.Failf(item, "an instance needs a uri or a host")
		}
		inst, ok := Get(r, From(instanceAt), item+".uri")
		Set(r, &inst.Secure, Bool, item+".secure")
		Set(r, &inst.Port, Int(1, math.MaxUint16), item+".port")
		if Set(r, &inst.Host, Text, item+".host") {
			inst.Host, ok = strings.Trim(inst.Host, "[]"), true
		}
		if inst.Secure {
			inst.Port = cmp.Or(inst.Port, 443)
		}
		inst.Port = cmp.Or(inst.Port, 80)
		r.Accept(item + ".service-id") // Spring replaces it with the list's name
		inst.ID = Or(r, inst.Addr(), Text, item+".instance-id")
		inst.Metadata = r.Map(item + ".metadata")
		inst.Zone = inst.Metadata["zone"]
		inst.Weight, _ = strconv.Atoi(inst.Metadata["weight"]) // as from a registry, anything else is no weight
		if ok {
			instances = append(instances, inst)
		}
	}
	return instances
}

func instanceAt(uri string) (registry.Instance, error) {
	parsed, err := static.Parse("", uri)
	if len(parsed) != 1 {
		return registry.Instance{}, cmp.Or(err, errors.New("want one address"))
	}
	return parsed[0], nil
}

// acceptWhatIsDone accepts the keys that ask for what virga does anyway.
func (k callKeys) acceptWhatIsDone() {
	r := k.Reader
	r.AcceptIf(slices.Concat(
		k.loadBalancer("retry.avoid-previous-instance"), k.loadBalancer("retry.retry-on-all-exceptions"),
		k.loadBalancer("health-check.update-results-list"), k.loadBalancer("call-get-with-request-on-delegates"),
		[]string{loadBalancer + "enabled", loadBalancer + "stats.micrometer.enabled"},
		k.feignWide("client.refresh-enabled"), k.feignWide("client.default-to-properties"), k.feignWide("micrometer.enabled"),
	), "true")
	r.AcceptIf(slices.Concat(k.feignWide("client.decode-slash"), k.feignWide("client.remove-trailing-slash")), "false")
	r.AcceptIf(k.feignWide("compression.request.content-encoding-types"), "gzip")
	r.AcceptIf(k.loadBalancer("health-check.initial-delay"), "0", "0s", "0ms")
	if k.name == "" {
		// Instances follow the registry as it changes, and a client has no slow first start.
		r.Accept(loadBalancer+"cache.enabled", loadBalancer+"cache.ttl", loadBalancer+"cache.capacity", loadBalancer+"cache.caffeine.spec")
		List(r, Text, loadBalancer+"eager-load.clients")
	}
}

// SimpleServices returns the services whose instances are listed for Spring's simple discovery client.
func SimpleServices(r *Reader) []string { return r.Names(simpleClient+"instances", "0") }

package gatewaykeys

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/virga/virga/gateway"
	keys "github.com/virga/virga/internal/spring/springkeys"
)

const locatorKeys = "discovery.locator."

// locator returns what makes the route of a discovered service, or nil if there are to be none.
func (r gatewayReader) locator(timeouts routeTimeouts) func(service string) gateway.Route {
	text := func(key, otherwise string) string {
		return cmp.Or(r.text("", "Automatic", keys.CloudGateway(locatorKeys+key)...), otherwise)
	}
	enabled, lowerOnly := r.cloudFlag(false, locatorKeys+"enabled"), r.cloudFlag(false, locatorKeys+"lower-case-service-id")
	prefix, uri := text("route-id-prefix", "ReactiveCompositeDiscoveryClient_"), text("url-expression", "'lb://'+serviceId")
	include, _ := r.Lookup(keys.CloudGateway(locatorKeys + "include-expression")...)
	predicates := r.definitions(r.cloudTree(locatorKeys+"predicates"), "", "")
	filterKeys := r.cloudTree(locatorKeys + "filters")
	filters := r.definitions(filterKeys, "", "")
	if !enabled {
		return nil
	}
	r.track("", "Automatic", keys.CloudGateway("discovery.locator")...)
	if include.Key != "" && !strings.EqualFold(strings.TrimSpace(include.Value), "true") {
		r.Fail(include.Errorf("the expression is not evaluated, so every service would be exposed; remove it, and list the services to leave out in zuul.ignored-services"))
	}

	// Eureka lists names in upper case, and other registries do not.
	upperToo := !lowerOnly && len(keys.EurekaURLs(keys.NewReader(r.Snapshot()))) > 0
	build := func(service string) (route gateway.Route, err error) {
		route = gateway.Route{ID: prefix + service, Filters: gateway.Define("StripPrefix=1")}
		var errs [3]error
		route.URL, errs[0] = evaluate(uri, service)
		route.Predicates, errs[1] = evaluateAll(predicates, service)
		if filterKeys != nil {
			route.Filters, errs[2] = evaluateAll(filters, service)
		}
		if len(predicates) == 0 {
			path := gateway.Definition{Name: "Path", Args: gateway.Args{{Value: "/" + service + "/**"}}}
			if upperToo {
				path.Args = append(path.Args, gateway.Arg{Value: "/" + strings.ToUpper(service) + "/**"})
			}
			route.Predicates = []gateway.Definition{path}
		}
		timeouts(&route)
		return route, cmp.Or(errs[:]...)
	}
	if _, err := build("service"); err != nil {
		r.failAtKey(&gateway.SettingError{Field: "Automatic", Err: err})
	}
	return func(service string) gateway.Route {
		route, _ := build(service) // an error does not depend on the name
		return route
	}
}

func evaluateAll(definitions []gateway.Definition, service string) (_ []gateway.Definition, err error) {
	definitions = slices.Clone(definitions)
	for i := range definitions {
		args := slices.Clone(definitions[i].Args)
		for j := range args {
			if args[j].Value, err = evaluate(args[j].Value, service); err != nil {
				return nil, err
			}
		}
		definitions[i].Args = args
	}
	return definitions, nil
}

// term is one operand of a sum, and the plus sign after it unless it is the last.
var term = regexp.MustCompile(`^\s*(?:'((?:[^']|'')*)'|(\d+|true|false)|(serviceId)(?:\.to(Lower|Upper)Case\(\))?)\s*(\+|$)`)

// evaluate returns the value of a Spring expression that joins text and serviceId.
func evaluate(expr, service string) (string, error) {
	var value strings.Builder
	for {
		m := term.FindStringSubmatch(expr)
		switch {
		case m == nil:
			return "", errors.New("an expression of the discovery locator may only join quoted text and serviceId with +")
		case m[4] == "Upper":
			value.WriteString(strings.ToUpper(service))
		case m[3] != "":
			value.WriteString(service)
		default:
			value.WriteString(strings.ReplaceAll(m[1], "''", "'") + m[2])
		}
		if expr = expr[len(m[0]):]; m[5] == "" {
			return value.String(), nil
		}
	}
}

// refuseEveryService keeps Zuul's default, a route for each service, from applying to
// Kubernetes, which lists databases and consoles too, and to a gateway that got no keys
// from Nacos.
func (r gatewayReader) refuseEveryService(s gateway.Settings) {
	chosen := s.Automatic != nil || len(s.IgnoredServices) > 0 || len(r.Names(keys.KeyKubernetesLabels)) > 0
	if !chosen && keys.KubernetesDiscovery(r.Snapshot()) {
		r.Failf(keys.KeyKubernetesDiscovery, "the gateway would have a route to every Service, databases included; "+
			"choose them with %s.NAME=VALUE, or set zuul.ignored-services=* and declare the routes", keys.KeyKubernetesLabels)
	}
	// With Nacos, a gateway that has no keys has most likely lost the file of its routes.
	p, nacos := keys.NacosConfigChosenBy(r.Snapshot())
	if nacos && !chosen && len(r.Names("zuul")) == 0 {
		r.Fail(p.Errorf("no route is configured, so the gateway would have one to every service; check the files and the namespace in Nacos, " +
			"or set spring.cloud.gateway.discovery.locator.enabled"))
	}
}

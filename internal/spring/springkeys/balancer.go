package springkeys

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/lb"
)

// BalancedServices returns the services that have keys of their own for
// [Balancer], other than under <service>.ribbon.
func BalancedServices(r *Reader) []string {
	services := r.Names("virga.lb.services", "rule", "zone", "zone-only", "require", "canary", "ejection", "slow-start")
	for _, name := range r.Names("niws.loadbalancer", tripFailures, tripFirst, tripLongest) {
		if !strings.EqualFold(name, "default") {
			services = append(services, name)
		}
	}
	return services
}

const (
	tripFailures = "connectionFailureCountThreshold"
	tripFirst    = "circuitTripTimeoutFactorSeconds"
	tripLongest  = "circuitTripMaxTimeoutSeconds"
)

// Balancer reads how calls to a service are balanced, or with no service how
// they are by default. custom holds the application's own rules by name.
func Balancer(r *Reader, service string, custom map[string]lb.Chooser) lb.Settings {
	// A service's key beats a global one, and at each level virga's beats Ribbon's.
	keys := func(ours, ribbon, niws string) []string {
		var all []string
		level := func(virgaPrefix, ribbonPrefix, client string) {
			if ours != "" {
				all = append(all, virgaPrefix+ours)
			}
			if ribbon != "" {
				all = append(all, ribbonPrefix+ribbon)
			}
			if niws != "" {
				all = append(all, "niws.loadbalancer."+client+"."+niws)
			}
		}
		if service != "" {
			level("virga.lb.services."+service+".", service+".ribbon.", service)
		}
		level("virga.lb.", "ribbon.", "default")
		return all
	}
	metadata := func(name string) (first map[string]string) {
		for _, key := range keys(name, "", "") {
			if m := r.Map(key); first == nil {
				first = m
			}
		}
		return first
	}

	k := callKeys{Reader: r, name: service}
	s, hasRule := Get(r, balancingRule(custom), keys("rule", "NFLoadBalancerRuleClassName", "")...)
	configuration := k.configuration()
	if !hasRule {
		s.Rule = map[string]lb.Rule{"weighted": lb.RoundRobin, "same-instance-preference": lb.SameInstance}[configuration]
	}
	s.Subset = k.subset()
	Set(r, &s.ActiveLimit, Int(1, math.MaxInt32),
		append(keys("", "ActiveConnectionsLimit", ""), "niws.loadbalancer.availabilityFilteringRule.activeConnectionsLimit")...)
	if Set(r, &s.SlowStart, Duration(time.Millisecond, 0), keys("slow-start", "", "")...) && s.SlowStart == 0 {
		s.SlowStart = -1
	}

	Set(r, &s.Zone, Text, append(keys("zone", "", ""), "spring.cloud.loadbalancer.zone", consulDiscovery+"instance-zone",
		consulDiscovery+"metadata.zone", "eureka.instance.metadata-map.zone")...)
	zoneOnly := keys("zone-only", "EnableZoneExclusivity", "")
	if Set(r, &s.ZoneOnly, Bool, zoneOnly...) && s.ZoneOnly && s.Zone == "" {
		failFirst(r, zoneOnly, "this service has no zone; set virga.lb.zone")
	}
	_, ownZone := r.Lookup(keys("zone", "", "")...)
	byZone := ownZone || configuration == "" || configuration == "zone-preference"
	if !Or(r, byZone, Bool, keys("", "EnableZoneAffinity", "")...) && !s.ZoneOnly {
		s.Zone = ""
	}
	s.Zone = cmp.Or(PreferredNacosCluster(r), s.Zone)
	r.AcceptIf(keys("", "NIWSServerListFilterClassName", ""), "ZonePreferenceServerListFilter", "ZoneAffinityServerListFilter")
	r.AcceptIf(keys("", "NFLoadBalancerClassName", ""), "ZoneAwareLoadBalancer", "DynamicServerListLoadBalancer")
	r.AcceptIf(keys("", "NFLoadBalancerPingClassName", ""), "NIWSDiscoveryPing", "ConsulPing", "DummyPing", "NoOpPing")

	s.Require, s.Canary.Metadata = metadata("require"), metadata("canary.metadata")
	percent := keys("canary.percent", "", "")
	if Set(r, &s.Canary.Percent, Float(0, 100), percent...) && s.Canary.Percent > 0 && s.Canary.Metadata == nil {
		failFirst(r, percent, "nothing says which instances are canaries; set canary.metadata beside it")
	}

	e := &s.Ejection
	e.Disabled = !Or(r, true, Bool, keys("ejection.enabled", "", "")...)
	Set(r, &e.Failures, Int(1, math.MaxInt32), keys("ejection.failures", "", tripFailures)...)
	Set(r, &e.MaxPercent, Int(1, 100), keys("ejection.max-percent", "", "")...)
	Set(r, &e.Duration, ejectionTime, keys("ejection.duration", "", tripFirst)...)
	// As in Ribbon, the maximum also cuts a first ejection short.
	if Set(r, &e.MaxDuration, ejectionTime, keys("ejection.max-duration", "", tripLongest)...) {
		e.Duration = min(e.Duration, e.MaxDuration)
	}
	return s
}

// ejectionTime counts a bare number in seconds only where the key says so.
func ejectionTime(p configcenter.Property) (time.Duration, error) {
	if strings.HasSuffix(names.Fold(p.Key), "seconds") {
		return Duration(time.Second, time.Millisecond)(p)
	}
	return Duration(time.Millisecond, time.Millisecond)(p)
}

// ErrUnknownRule ends the error for a rule that only the application could supply.
var ErrUnknownRule = errors.New("and those that the application adds")

// balancingRule gives settings that hold only the rule.
func balancingRule(custom map[string]lb.Chooser) Parser[lb.Settings] {
	return From(func(name string) (lb.Settings, error) {
		if chooser := custom[strings.TrimSpace(name)]; chooser != nil {
			return lb.Settings{Custom: chooser}, nil
		}
		rule, err := lb.ParseRule(name)
		if err != nil {
			err = fmt.Errorf("%w, %w", err, ErrUnknownRule)
		}
		return lb.Settings{Rule: rule}, err
	})
}

// failFirst records an error about the key that took effect.
func failFirst(r *Reader, keys []string, text string) {
	if p, ok := r.Lookup(keys...); ok {
		r.Fail(p.Errorf("%s", text))
	}
}

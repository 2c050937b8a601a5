package springkeys_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/lb"
)

func readerOfYAML(t *testing.T, text string, environ ...string) *springkeys.Reader {
	t.Helper()
	s, err := configcenter.Parse("app.yml", text, environ...)
	if err != nil {
		t.Fatal(err)
	}
	return springkeys.NewReader(s)
}

func wantOnlyUnread(t *testing.T, r *springkeys.Reader, want ...string) {
	t.Helper()
	var got []string
	for _, p := range r.Unread() {
		got = append(got, p.Key)
	}
	if err := r.Err(); err != nil || !slices.Equal(got, want) {
		t.Errorf("unread %q, error %v; want %q", got, err, want)
	}
}

func TestBalancerKeys(t *testing.T) {
	r := readerOfYAML(t, `
eureka.instance.metadata-map.zone: north
ribbon:
  NFLoadBalancerRuleClassName: com.netflix.loadbalancer.RandomRule
  NFLoadBalancerPingClassName: com.netflix.loadbalancer.PingUrl
  NIWSServerListFilterClassName: org.springframework.cloud.netflix.ribbon.ZonePreferenceServerListFilter
user-center.ribbon:
  NFLoadBalancerRuleClassName: com.netflix.loadbalancer.AvailabilityFilteringRule
  ActiveConnectionsLimit: 40
  EnableZoneAffinity: false
niws.loadbalancer:
  default.connectionFailureCountThreshold: 3
  stock: {circuitTripTimeoutFactorSeconds: 60, circuitTripMaxTimeoutSeconds: 20}
virga.lb:
  slow-start: 0
  require.env: prod
  services.user-center:
    canary: {percent: 2.5, metadata.version: 2.10}
    require.Tier: gold
    ejection: {enabled: false, duration: 1500, max-percent: 30}
`, "STOCK_RIBBON_NFLOADBALANCERRULECLASSNAME=consistent-hash", "VIRGA_LB_SERVICES_LEDGER_ZONE_ONLY=true")
	prod := map[string]string{"env": "prod"}
	for service, want := range map[string]lb.Settings{
		"":       {Rule: lb.Random, Zone: "north", Require: prod, SlowStart: -1, Ejection: lb.Ejection{Failures: 3}},
		"ledger": {Rule: lb.Random, Zone: "north", ZoneOnly: true, Require: prod, SlowStart: -1, Ejection: lb.Ejection{Failures: 3}},
		"stock": {
			Rule: lb.ConsistentHash, Zone: "north", Require: prod, SlowStart: -1,
			Ejection: lb.Ejection{Failures: 3, Duration: 20 * time.Second, MaxDuration: 20 * time.Second},
		},
		"user-center": {
			Rule: lb.AvailabilityFiltering, ActiveLimit: 40, Require: map[string]string{"Tier": "gold"}, SlowStart: -1,
			Canary:   lb.Canary{Percent: 2.5, Metadata: map[string]string{"version": "2.10"}},
			Ejection: lb.Ejection{Disabled: true, Failures: 3, Duration: 1500 * time.Millisecond, MaxPercent: 30},
		},
	} {
		if got := springkeys.Balancer(r, service, nil); !reflect.DeepEqual(got, want) || got.Validate() != nil {
			t.Errorf("%q:\ngot  %+v\nwant %+v", service, got, want)
		}
	}
	wantOnlyUnread(t, r, "ribbon.NFLoadBalancerPingClassName")
	if got := slices.Sorted(slices.Values(springkeys.BalancedServices(r))); !slices.Equal(got, []string{"ledger", "stock", "user-center"}) {
		t.Errorf("services %q", got)
	}
}

func TestBalancerFindsTheApplicationsOwnRule(t *testing.T) {
	r := readerOfYAML(t, "stock.ribbon.NFLoadBalancerRuleClassName: com.acme.GrayRule")
	s := springkeys.Balancer(r, "stock", map[string]lb.Chooser{"com.acme.GrayRule": func(lb.Request, lb.Candidates) int { return 7 }})
	wantOnlyUnread(t, r)
	if s.Custom == nil || s.Custom(lb.Request{}, lb.Candidates{}) != 7 {
		t.Errorf("settings %+v", s)
	}
}

func TestBadBalancerKeysAreNamed(t *testing.T) {
	for _, line := range []string{
		"stock.ribbon.NFLoadBalancerRuleClassName: com.acme.GrayRule",
		"ribbon.EnableZoneExclusivity: true",
		"virga.lb.services.stock.canary.percent: 5",
		"virga.lb.canary.percent: 105",
		"virga.lb.ejection.failures: 0",
		"virga.lb.slow-start: soon",
	} {
		r := readerOfYAML(t, "\n"+line)
		springkeys.Balancer(r, "stock", nil)
		key, _, _ := strings.Cut(line, " ")
		if err := r.Err(); err == nil || !strings.HasPrefix(err.Error(), "app.yml:2: "+key) {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestAKeyThatAsksForWhatIsSoAnywayIsAcceptedInAnySpelling(t *testing.T) {
	r := readerOfYAML(t, "ribbon: {a: False, b: 'off', c: 'no', d: 'on', e: com.netflix.Ping}")
	r.AcceptIf([]string{"ribbon.a", "ribbon.b", "ribbon.c", "ribbon.d", "ribbon.e"}, "false", "Ping")
	wantOnlyUnread(t, r, "ribbon.d")
}

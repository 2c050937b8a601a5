package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/otlptest"
)

// spanTree draws the spans below parent, one to a line.
func spanTree(spans []otlptest.Span, parent, indent string) string {
	var branches []string
	for _, s := range spans {
		if s.Parent == parent {
			line := strings.Fields(fmt.Sprintln(s.Attributes["service.name"]+":", s.Name, s.Attributes["http.response.status_code"]))
			if n := s.Attributes["http.request.resend_count"]; n != "" {
				line = append(line, "retry", n)
			}
			branches = append(branches, indent+strings.Join(line, " ")+"\n"+spanTree(spans, s.ID, indent+"  "))
		}
	}
	slices.Sort(branches)
	return strings.Join(branches, "")
}

func TestOneTraceLeadsThroughGatewayBusinessAndUserCentre(t *testing.T) {
	const caller = "b7ad6b7169203331"
	collector := otlptest.Start(t)
	sick := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer sick.Close()

	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.HTTP)
	users := start(t, "shop-user-center", "--logging.level.root=debug")
	business := start(t, "shop-business", "--logging.level.root=debug", "--ribbon.NFLoadBalancerRuleClassName=RoundRobinRule",
		"--shop-user-center.ribbon.listOfServers="+sick.Listener.Addr().String()+","+users.Addr)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.GRPC)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	gateway := start(t, "virga gateway", "--zuul.routes.buy.service-id=shop-business", "--shop-business.ribbon.listOfServers="+business.Addr)

	// Of two calls in turn, one must meet the sick instance first.
	var retried string
	for _, id := range []string{strings.Repeat("1", 32), strings.Repeat("2", 32)} {
		expectGateway(t, gateway.URL()+"/buy/api/v1/business/get/11", 200, `"degraded":false`, "Traceparent", "00-"+id+"-"+caller+"-01")
		if _, state := request(t, http.MethodGet, business.URL()+"/actuator/virga"); strings.Contains(state, id) {
			retried = id
		}
	}
	for _, s := range []*server{gateway, business, users} {
		if err := s.Stop(t.Context()); err != nil { // which exports the last spans
			t.Fatal(err)
		}
	}

	spans := slices.DeleteFunc(collector.Spans(), func(s otlptest.Span) bool { return s.Trace != retried })
	const want = `
gateway: GET /buy/** 200
  gateway: shop-business
    gateway: GET 200
      shop-business: GET /api/v1/business/get/{id} 200
        shop-business: Users#Get
          shop-business: GET 200 retry 1
            shop-user-center: GET /get/{id} 200
          shop-business: GET 503
`
	if got := "\n" + spanTree(spans, caller, ""); got != want || len(spans) != 8 {
		t.Errorf("trace %q has %d spans:%s", retried, len(spans), got)
	}
	for _, s := range []*server{business, users} {
		if s.logged(`"trace_id":"`+retried+`"`) == 0 {
			t.Errorf("the log of %s does not name the trace", s.Addr)
		}
	}
}

package check

import (
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
)

func TestBudgetsNameLoadBalancersAndOpenFeignsKeys(t *testing.T) {
	const (
		feign = "spring.cloud.openfeign.client.config."
		retry = "spring.cloud.loadbalancer.clients.stock.retry."
	)
	for lines, want := range map[string]string{
		feign + "stock.read-timeout=4000": feign + "stock.read-timeout",
		feign + "stock.read-timeout=1000\n" + retry + "max-retries-on-next-service-instance=5": retry + "max-retries-on-next-service-instance",
		feign + "stock.read-timeout=1000\n" + retry + "max-retries-on-same-service-instance=2": retry + "max-retries-on-same-service-instance",
		retry + "retry-on-all-operations=true":                                                 retry + "retry-on-all-operations",
		feign + "stock.connect-timeout=100":                                                    "set " + feign + "stock.read-timeout to 1500 ms",
	} {
		s, err := configcenter.Parse("a.properties", lines+"\nhystrix.command.stock.execution.isolation.thread.timeoutInMilliseconds=3000")
		if err != nil {
			t.Fatal(err)
		}
		r := springkeys.NewReader(s)
		var said strings.Builder
		for _, f := range Budgets(NewPlanner(s, springkeys.Client(r, nil), springkeys.Hystrix(r), false).Calls()) {
			said.WriteString(f.Key + ": " + f.Fix + "\n")
		}
		if !strings.Contains(said.String(), want) {
			t.Errorf("%s: got %q, want %q", lines, said.String(), want)
		}
	}
}

// Package demo runs the timeout experiment: the shop's two services as real
// processes, under three configurations. It can also keep the shop running
// behind a dashboard.
package demo

import (
	"fmt"
	"time"
)

// The services, by the names they register.
const (
	Caller   = "shop-business"
	Provider = "shop-user-center"
)

// The range of the scale that multiplies the experiment's times.
const (
	MinScale = 0.01
	MaxScale = 10
)

// A Scenario is one configuration of the shop.
type Scenario struct {
	Name  string
	About string
	// CallerKeys are the flags of shop-business, and Providers those of each
	// instance of shop-user-center.
	CallerKeys []string
	Providers  [][]string
	// watch is the minimum time to wait for events, so that a late retry is not
	// missed.
	watch time.Duration
}

// instance returns the Event.Instance of the i-th provider.
func (s Scenario) instance(i int) int {
	if len(s.Providers) == 1 {
		return 0
	}
	return i + 1
}

// Scenarios returns the experiment with all its times multiplied by scale.
func Scenarios(scale float64) []Scenario {
	ms := func(n float64) int { return int(n*scale + 0.5) }
	caller := func(readTimeout float64, more ...string) []string {
		return append([]string{
			fmt.Sprint("--hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=", ms(3000)),
			fmt.Sprint("--shop-user-center.ribbon.ReadTimeout=", ms(readTimeout)),
			fmt.Sprint("--shop-user-center.ribbon.ConnectTimeout=", ms(3000)),
		}, more...)
	}
	slow := fmt.Sprint("--shop.delay=", ms(5300))
	return []Scenario{{
		Name:       "original",
		About:      "Spring Cloud's behaviour: the timeout and the retry know nothing of each other.",
		CallerKeys: caller(4000, "--hystrix.command.default.execution.isolation.thread.interruptOnTimeout=false"),
		Providers:  [][]string{{slow, "--shop.ignore-cancel=true"}},
		watch:      time.Duration(ms(4300)) * time.Millisecond,
	}, {
		Name:       "default",
		About:      "The same three keys on virga's defaults: one deadline governs the whole call.",
		CallerKeys: caller(4000),
		Providers:  [][]string{{slow}},
		watch:      time.Duration(ms(4300)) * time.Millisecond,
	}, {
		Name:  "tuned",
		About: "Attempts that fit inside the timeout, and a second instance that is healthy.",
		// Round robin starts with the first instance, which is the slow one.
		CallerKeys: caller(1200, "--shop-user-center.ribbon.NFLoadBalancerRuleClassName=RoundRobinRule"),
		Providers:  [][]string{{slow}, {"--shop.delay=0"}},
	}}
}

//go:build linux

package main

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestEachCheckCanFail(t *testing.T) {
	at := func(s int64) time.Time { return time.Unix(s, 0) }
	for name, tt := range map[string]struct {
		call  call
		taken int
		want  string
	}{
		"good GET":                       {call{}, 0, ""},
		"failed GET":                     {call{outcome: failed}, 0, failedGet},
		"late GET":                       {call{outcome: late}, 0, lateGet},
		"degraded GET":                   {call{outcome: degraded}, 0, degradedGet},
		"GET without a gateway":          {call{outcome: failed, start: at(9), end: at(11)}, 0, ""},
		"GET once the gateway is back":   {call{outcome: failed, start: at(21), end: at(22)}, 0, failedGet},
		"POST taken once":                {call{post: true}, 1, ""},
		"POST taken, and its reply lost": {call{post: true, outcome: failed}, 1, ""},
		"POST never taken":               {call{post: true}, 0, missing},
		"POST twice without a gateway":   {call{post: true, outcome: failed, start: at(9), end: at(11)}, 2, twice},
	} {
		var orders ledger
		for range tt.taken {
			orders.take(0, "shop-user-center-1")
		}
		r := report{options: options{registry: eureka, seed: 7}}
		r.records = []record{{}, {number: 1, fault: "kill gateway", down: at(10), up: at(20), calls: []call{tt.call}}}
		r.judge(&orders)
		var out strings.Builder
		r.print(&out)
		wants := []string{"Every check passed"}
		if tt.want != "" {
			wants = []string{"--seed 7", "step 1, kill gateway", tt.want, tt.call.String()}
		}
		if slices.ContainsFunc(wants, func(want string) bool { return !strings.Contains(out.String(), want) }) {
			t.Errorf("%s: want %q in:\n%s", name, wants, &out)
		}
	}
}

func TestGrowthPastTheSlackIsALeak(t *testing.T) {
	for _, is := range []usage{{Goroutines: slack.Goroutines + 1}, {Sockets: slack.Sockets + 1}, {HeapKiB: slack.HeapKiB + 1}} {
		grown, err := growth(nil, map[part]usage{gateway: is, config: slack})
		if err == nil || !slices.Equal(grown, []part{gateway}) {
			t.Errorf("%+v: %v, %v", is, grown, err)
		}
	}
}

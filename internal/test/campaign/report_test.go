//go:build linux

package main

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func TestEachCheckCanFail(t *testing.T) {
	at := func(s int64) time.Time { return time.Unix(s, 0) }
	edge, shop1, shop2 := &member{part: gateway}, &member{part: shop}, &member{part: shop}
	user1, user2 := &member{part: users}, &member{part: users}
	path, retried := []*member{shop1, user1}, []*member{shop1, user1, user2}
	for name, tt := range map[string]struct {
		kind    kind
		outcome outcome
		runBy   []*member
		taken   int
		victim  *member // while the call runs
		impact  impact
		want    string
	}{
		"good GET":                        {kind: get, runBy: path},
		"failed GET":                      {kind: get, outcome: failed, runBy: path, victim: user1, impact: broken, want: failedGet},
		"refused GET":                     {kind: get, outcome: refused, want: failedGet},
		"late GET":                        {kind: get, outcome: late, want: lateGet},
		"degraded GET":                    {kind: get, outcome: degraded, want: degradedGet},
		"GET without a gateway":           {kind: get, outcome: failed, victim: edge, impact: broken},
		"GET at a slow gateway":           {kind: get, outcome: failed, victim: edge, impact: slowed, want: failedGet},
		"GET run twice":                   {kind: get, runBy: retried, want: repeatedGet},
		"poll run twice in a restart":     {kind: poll, runBy: retried, victim: user1, impact: stopped, want: repeatedGet},
		"GET run twice in a freeze":       {kind: get, runBy: retried, victim: user1, impact: broken},
		"POST taken once":                 {kind: order, taken: 1},
		"POST taken, and its reply lost":  {kind: order, outcome: failed, runBy: path, taken: 1, victim: user1, impact: broken},
		"POST never taken":                {kind: order, want: missing},
		"POST lost in a restart":          {kind: order, outcome: failed, victim: shop1, impact: stopped, want: lostCall},
		"POST twice without a gateway":    {kind: order, outcome: failed, taken: 2, victim: edge, impact: broken, want: twice},
		"upload applied twice":            {kind: upload, taken: 2, want: twice},
		"upload on its way to the victim": {kind: upload, outcome: failed, runBy: path[:1], victim: user2, impact: broken},
		"upload cut beside the victim":    {kind: upload, outcome: failed, runBy: path, victim: user2, impact: broken, want: lostCall},
		"upload refused":                  {kind: upload, outcome: refused, victim: shop1, impact: broken, want: refusedCall},
		"stream ended by a restart":       {kind: stream, outcome: failed, runBy: path, victim: shop1, impact: stopped},
		"stream cut beside the victim":    {kind: stream, outcome: failed, runBy: path, victim: shop2, impact: broken, want: lostCall},
		"download cut by a kill":          {kind: download, outcome: failed, runBy: path, victim: user1, impact: broken},
		"download cut by a restart":       {kind: download, outcome: failed, runBy: path, victim: user1, impact: stopped, want: lostCall},
		"download damaged in a kill":      {kind: download, outcome: damaged, runBy: path, victim: edge, impact: broken, want: damagedBody},
		"gRPC read lost in a kill":        {kind: grpcRead, outcome: failed, runBy: path, victim: user1, impact: broken, want: failedGet},
		"gRPC write applied twice":        {kind: grpcWrite, taken: 2, victim: user1, impact: broken, want: twice},
		"failing route behind a breaker":  {kind: failing, outcome: refused, want: refusedCall},
	} {
		c := call{kind: tt.kind, outcome: tt.outcome, start: at(19), end: at(21)}
		// A hit that is over excuses nothing.
		logged := &ledger{outages: []outage{{edge, broken, at(1), at(18)}}}
		if tt.victim != nil {
			logged.outages = append(logged.outages, outage{tt.victim, tt.impact, at(20), at(30)})
		}
		for _, m := range tt.runBy {
			logged.add(runMessage, c.number, m)
		}
		for range tt.taken {
			logged.add(takenMessage, c.number, user1)
		}
		r := report{options: options{registry: eureka, seed: 7}, ledger: logged}
		r.records = []record{{}, {number: 1, fault: "kill gateway", calls: []call{c}}}
		r.checkCalls()
		var out strings.Builder
		r.print(&out)
		wants := []string{"Every check passed"}
		if tt.want != "" {
			wants = []string{"--seed 7", "step 1, kill gateway", tt.want, c.String()}
		}
		if slices.ContainsFunc(wants, func(want string) bool { return !strings.Contains(out.String(), want) }) {
			t.Errorf("%s: want %q in:\n%s", name, wants, &out)
		}
	}
}

func TestABodyThatIsShortOrWrongIsDamaged(t *testing.T) {
	for body, want := range map[io.Reader]error{
		content(7, 1000): nil, content(7, 999): errDamaged, content(8, 1000): errDamaged,
		io.MultiReader(content(7, 999), iotest.ErrReader(io.ErrUnexpectedEOF)): io.ErrUnexpectedEOF,
	} {
		if err := verify(body, 7, 1000); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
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

package resilience_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/resilience"
)

func sliding(change func(*resilience.SlidingWindow)) resilience.BreakerSettings {
	w := resilience.DefaultSlidingWindow()
	w.Calls, w.Trials, w.SlowCall, w.Wait.First = 4, 2, 100*time.Millisecond, 10*time.Second
	if change != nil {
		change(&w)
	}
	return resilience.BreakerSettings{Sliding: &w}
}

// play runs a script. A word is a call that is ok, bad, slow, ignored, held or refused, a time
// to wait, or the state that is expected.
func play(t *testing.T, b *resilience.Breaker, script string) {
	t.Helper()
	for i, word := range strings.Fields(script) {
		if d, err := time.ParseDuration(word); err == nil {
			time.Sleep(d)
			continue
		}
		if word == strings.ToUpper(word) {
			if got := b.Stats().Status(); got != word {
				t.Fatalf("word %d of %q: the state is %s", i, script, got)
			}
			continue
		}
		ticket, ok := b.Allow()
		if ok == (word == "refused") {
			t.Fatalf("word %d of %q: Allow = %v", i, script, ok)
		}
		switch word {
		case "ok":
			b.RecordDuration(ticket, resilience.Success, 100*time.Millisecond)
		case "slow":
			b.RecordDuration(ticket, resilience.Success, 101*time.Millisecond)
		case "bad":
			b.Record(ticket, resilience.Failure)
		case "ignored":
			b.Record(ticket, resilience.Invalid)
		}
	}
}

func slidingBreaker(t *testing.T, change func(*resilience.SlidingWindow)) *resilience.Breaker {
	t.Helper()
	b, err := resilience.NewBreaker("b", sliding(change), resilience.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestSlidingWindow(t *testing.T) {
	type window = resilience.SlidingWindow
	const open = "bad bad bad bad OPEN "
	for name, tt := range map[string]struct {
		change func(*window)
		script string
	}{
		"healthy traffic":   {nil, strings.Repeat("bad slow slow ok ignored ", 50) + "CLOSED"},
		"count window":      {nil, "bad ok ok ok bad 1h CLOSED bad OPEN refused"},
		"time window":       {func(w *window) { w.Calls, w.Period, w.MinimumCalls = 0, 3*time.Second, 2 }, "bad 3s ok ok bad CLOSED 2s bad OPEN"},
		"slow calls":        {func(w *window) { w.SlowPercent = 75 }, "slow ok ok slow slow CLOSED slow OPEN"},
		"trials close":      {nil, open + "10s refused 1ms OPEN ok HALF_OPEN ignored ok CLOSED bad bad bad CLOSED"},
		"trials reopen":     {nil, open + "11s bad HALF_OPEN ok OPEN refused"},
		"trials are few":    {nil, open + "11s held held refused 1h refused"},
		"automatic":         {func(w *window) { w.AutoHalfOpen = true }, open + "9s OPEN 1s HALF_OPEN"},
		"half-open limit":   {func(w *window) { w.MaxHalfOpen = time.Second }, open + "11s held 5s OPEN 6s refused 1s ok"},
		"close after limit": {func(w *window) { w.MaxHalfOpen, w.CloseAfterMax = time.Second, true }, open + "11s held 1s CLOSED"},
		"idle for long": {func(w *window) { w.AutoHalfOpen, w.MaxHalfOpen, w.Wait.First = true, time.Nanosecond, time.Nanosecond },
			open + "1000h OPEN"},
		"growing wait": {func(w *window) { w.Wait.Multiplier, w.Wait.Max = 2, 25*time.Second },
			open + "11s bad bad 20s refused 1s bad bad 25s refused 1s ok ok " + open + "11s ok"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { play(t, slidingBreaker(t, tt.change), tt.script) })
		})
	}
}

func TestSlidingWindowFollowsChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := slidingBreaker(t, func(w *resilience.SlidingWindow) { w.Calls = 10 })
		update := func(s resilience.BreakerSettings) { want(t, "error", b.Update(s), nil) }
		play(t, b, "ok ok ok ok ok bad CLOSED")
		update(sliding(nil))
		play(t, b, "bad OPEN")
		update(sliding(func(w *resilience.SlidingWindow) { w.Wait.First, w.Trials = time.Second, 5 }))
		play(t, b, "OPEN 2s ok ok ok HALF_OPEN")
		update(sliding(nil)) // fewer trials than have run
		play(t, b, "ok CLOSED bad bad bad bad OPEN")
		update(resilience.BreakerSettings{})
		play(t, b, "refused 5s ok CLOSED")

		b.Force(resilience.ForcedOpen)
		update(sliding(nil))
		play(t, b, "1h FORCED_OPEN refused")
		b.Force(resilience.Disabled)
		play(t, b, "bad bad bad bad DISABLED")
		b.Force(resilience.Automatic)
		play(t, b, "bad bad bad CLOSED bad OPEN")
	})
}

func TestClassifyDecidesWhatACommandCounts(t *testing.T) {
	errMissing := errors.New("missing")
	c := command(t, resilience.Settings{Breaker: sliding(func(w *resilience.SlidingWindow) {
		w.Classify = func(cause error, _ resilience.Outcome) resilience.Outcome {
			if errors.Is(cause, errMissing) {
				return resilience.Failure
			}
			return resilience.Success
		}
	})})
	for _, err := range []error{errBoom, resilience.BadRequest(errMissing), resilience.Excuse(errMissing), resilience.Busy(errMissing)} {
		_, got := c.Do(t.Context(), func(context.Context) (string, error) { return "", err }, nil)
		want(t, "the caller's success", got == nil, false)
	}
	s := c.Circuit().Stats()
	want(t, "calls, failed, ignored", [3]int64{s.Breaker.Calls, s.Breaker.Failed, s.Lifetime.Ignored.Calls}, [3]int64{2, 1, 2})
}

func TestAnOpenCircuitRefusesOnlyTheSlowRoute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := command(t, resilience.Settings{Isolation: resilience.Semaphore, Breaker: sliding(nil)})
		for range 4 {
			_, _ = c.Route("GET", "/report").Do(t.Context(), func(context.Context) (string, error) { time.Sleep(time.Second / 2); return "", nil }, nil)
		}
		_, err := c.Route("GET", "/report").Do(t.Context(), succeed, nil)
		wantIs(t, err, resilience.ErrOpen)
		_, err = c.Route("GET", "/price").Do(t.Context(), succeed, nil)
		want(t, "the other route's error", err, nil)
		want(t, "refused", c.Circuit().Stats().Breaker.Refused, 1)
	})
}

func TestInstancesMatchAsOpenFeignNamesMethods(t *testing.T) {
	set := newSet(t, resilience.Config{
		Instances: map[string]resilience.Settings{
			"UsersgetByNameStringList": {Timeout: 1}, "Usersfindlong": {Timeout: 2}, "Users#put(User)": {Timeout: 3},
			"Userslists": {Timeout: 4}, "user-service": {Timeout: 5},
		},
		DefaultInstance: resilience.Settings{Timeout: 6, Breaker: sliding(nil)},
		Commands:        map[string]resilience.Settings{"mail": {Breaker: resilience.BreakerSettings{ErrorPercent: 10}}, "default": {Timeout: 7}},
	}, resilience.Options{})
	for _, name := range []string{"Get", "GetByName", "Find", "Put", "List"} {
		define(t, set, resilience.Spec{Name: "Users#" + name, Group: "USER_SERVICE"})
	}
	define(t, set, resilience.Spec{Name: "mail"})
	define(t, set, resilience.Spec{Name: "route", NoDefaultInstance: true})
	timeouts := map[string]time.Duration{"Users#Get": 5, "Users#GetByName": 1, "Users#Find": 2, "Users#Put": 3, "Users#List": 5, "mail": 6, "route": 7}
	for _, c := range set.Circuits() {
		want(t, c.Name()+"'s timeout", c.Settings().Timeout, timeouts[c.Name()])
		want(t, c.Name()+"'s sliding window", c.Settings().Breaker.Sliding != nil, strings.Contains(c.Name(), "#"))
	}
}

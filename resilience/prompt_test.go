package resilience_test

import (
	"context"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/resilience"
)

func TestPromptWorkRunsOnTheCallersGoroutineUnlessItMayOutliveIt(t *testing.T) {
	for _, interrupt := range []bool{true, false} {
		stack, _ := command(t, resilience.Settings{InterruptOnTimeout: &interrupt, Timeout: time.Minute}).Prompt().
			Do(t.Context(), func(context.Context) (string, error) { return string(debug.Stack()), nil }, nil)
		want(t, "on the caller's goroutine", strings.Contains(stack, "testing.tRunner"), interrupt)
	}
}

func TestPromptWorkKeepsToItsPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := define(t, emptySet(t), resilience.Spec{Name: "quotes", Pool: resilience.PoolSettings{CoreSize: 1, MaxQueueSize: 1}}).Prompt()
		start, results := time.Now(), make(chan string)
		for _, work := range []resilience.Work[string]{hang, succeed} {
			go func() {
				value, _ := c.Do(t.Context(), work, spare)
				results <- value
			}()
			time.Sleep(time.Millisecond)
		}
		_, err := c.Do(t.Context(), succeed, nil)
		wantIs(t, err, resilience.ErrRejected)

		// The timeout of the first frees the slot for the one that is queued.
		got := map[string]bool{<-results: true, <-results: true}
		want(t, "both results", got["spare"] && got["real"], true)
		want(t, "time", time.Since(start), time.Second)
	})
}

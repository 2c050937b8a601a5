package resilience_test

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/resilience"
)

func drain(stream iter.Seq2[string, error]) string {
	var parts []string
	for value, err := range stream {
		if err != nil {
			value = err.Error()
		}
		parts = append(parts, value)
	}
	return strings.Join(parts, " | ")
}

func TestFutureOutlivesAnImpatientGet(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		future := command(t, s).Go(t.Context(), sleeper(500*time.Millisecond), nil)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, err := future.Get(ctx)
		wantIs(t, err, context.DeadlineExceeded)
		<-future.Done()
		value, _ := future.Get(ctx)
		want(t, "value", value, "real")
	})
}

func TestHotAndColdStreams(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		cmd := command(t, s)
		var runs atomic.Int64
		work := func(_ context.Context, emit func(string) error) error {
			_ = emit(fmt.Sprint("run ", runs.Add(1)))
			time.Sleep(time.Millisecond)
			_ = emit("more")
			return errBoom
		}
		cold := cmd.Stream(t.Context(), work, nil)
		hot := cmd.Observe(t.Context(), work, nil)
		time.Sleep(time.Second)
		want(t, "runs before any range", runs.Load(), 1)
		want(t, "hot", drain(hot), "run 1 | more | quotes: boom")
		want(t, "hot again", drain(hot), "run 1 | more | quotes: boom")
		want(t, "cold", drain(cold), "run 2 | more | quotes: boom")
		want(t, "cold again", drain(cold), "run 3 | more | quotes: boom")
	})
}

func TestStreamFallbackFollowsWhatWasEmitted(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		s.InterruptOnTimeout = new(false)
		cmd := command(t, s)
		want(t, "stream", drain(cmd.Stream(t.Context(), func(_ context.Context, emit func(string) error) error {
			_ = emit("first")
			time.Sleep(2 * time.Second)
			if emit("late") == nil {
				t.Error("a result was accepted after the timeout")
			}
			return nil
		}, func(_ context.Context, cause error, emit func(string) error) error {
			time.Sleep(2 * time.Second)
			return emit(cause.Error())
		})), "first | timed out")
		stats := cmd.Circuit().Stats()
		want(t, "emits", [2]int64{stats.Emits, stats.FallbackEmits}, [2]int64{1, 1})
	})
}

func TestSlowReaderHoldsBackAColdStreamAndLeavingCancelsIt(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		cmd := command(t, s)
		var emitted atomic.Int64
		read := 0
		for value, err := range cmd.Stream(t.Context(), func(_ context.Context, emit func(string) error) error {
			for i := range 100_000 {
				if err := emit(fmt.Sprint(i)); err != nil {
					return err
				}
				emitted.Add(1)
			}
			return nil
		}, nil) {
			if value != fmt.Sprint(read) || err != nil {
				t.Fatalf("result %d = %q, %v", read, value, err)
			}
			time.Sleep(time.Second)
			if read++; read == 3000 {
				break
			}
		}
		synctest.Wait()
		if ahead := emitted.Load() - 3000; ahead > 2048 {
			t.Errorf("the work ran %d results ahead", ahead)
		}
		want(t, "cancelled calls", cmd.Circuit().Stats().Outcomes[resilience.Canceled], 1)
	})
}

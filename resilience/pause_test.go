package resilience_test

import (
	"context"
	"testing"
	"time"

	"github.com/virga/virga/resilience"
)

func TestPauseKeepsTheTimeLeft(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		start := time.Now()
		_, err := command(t, s).Do(t.Context(), func(ctx context.Context) (string, error) {
			time.Sleep(300 * time.Millisecond)
			resume, resumeOther := resilience.Pause(ctx), resilience.Pause(ctx)
			resumeOther()
			resumeOther()
			time.Sleep(time.Minute)
			_, hasDeadline := ctx.Deadline()
			want(t, "has a deadline while paused", hasDeadline, false)
			resume()
			deadline, _ := ctx.Deadline()
			want(t, "time left", time.Until(deadline), 700*time.Millisecond)
			return hang(ctx)
		}, nil)
		wantIs(t, err, resilience.ErrTimeout)
		want(t, "wait", time.Since(start), time.Minute+time.Second)
	})
}

func TestPausedTimeIsNotHeldAgainstTheWork(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		cmd := command(t, s)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		resumes := make(chan func(), 1)
		_, _ = cmd.Do(ctx, func(ctx context.Context) (string, error) {
			resumes <- resilience.Pause(ctx)
			return hang(ctx)
		}, nil)
		want(t, "expired calls", cmd.Circuit().Stats().Outcomes[resilience.Expired], 1)

		next := cmd.Go(t.Context(), sleeper(900*time.Millisecond), nil)
		(<-resumes)()
		resilience.Pause(t.Context())()
		_, err := next.Get(t.Context())
		wantIs(t, err, nil)
	})
}

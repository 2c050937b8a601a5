package resilience_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/virga/virga/resilience"
)

func TestDerivedContextsEndInAnyOrder(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		random := rand.New(rand.NewPCG(7, 7))
		type child struct {
			ctx    context.Context
			cancel context.CancelFunc
		}
		children := make([]child, 20)
		done := make(chan struct{})
		_, _ = command(t, s).Do(t.Context(), func(ctx context.Context) (string, error) {
			defer close(done)
			for range 1000 {
				c := &children[random.IntN(len(children))]
				if c.cancel != nil {
					c.cancel()
				}
				c.ctx, c.cancel = context.WithCancel(ctx)
			}
			return hang(ctx)
		}, nil)
		<-done
		for _, c := range children {
			<-c.ctx.Done()
			want(t, "error", c.ctx.Err(), context.DeadlineExceeded)
		}
	})
}

func TestWorkSeesItsCallersCause(t *testing.T) {
	eachIsolation(t, func(t *testing.T, s resilience.Settings) {
		ctx, cancel := context.WithCancelCause(t.Context())
		cause := make(chan error, 1)
		_, err := command(t, s).Do(ctx, func(ctx context.Context) (string, error) {
			cancel(errBoom)
			<-ctx.Done()
			cause <- context.Cause(ctx)
			return "", ctx.Err()
		}, spare)
		want(t, "error", err, context.Canceled)
		want(t, "cause", <-cause, errBoom)
	})
}

package client

import (
	"context"

	"github.com/virga/virga/lb"
)

// callOptions apply to the calls that are made with a context.
type callOptions struct {
	idempotent bool
	choice     lb.Request
}

type callOptionsKey struct{}

func callOptionsFrom(ctx context.Context) callOptions {
	n, _ := ctx.Value(callOptionsKey{}).(callOptions)
	return n
}

// Idempotent returns a context whose calls are safe to apply twice, whatever
// their method. They are retried and hedged like a GET.
func Idempotent(ctx context.Context) context.Context {
	n := callOptionsFrom(ctx)
	n.idempotent = true
	return context.WithValue(ctx, callOptionsKey{}, n)
}

// Steer returns a context whose calls pass r to the balancer: a key to hash, or
// metadata to require or prefer. r must not be modified afterwards.
func Steer(ctx context.Context, r lb.Request) context.Context {
	n := callOptionsFrom(ctx)
	n.choice = r
	return context.WithValue(ctx, callOptionsKey{}, n)
}

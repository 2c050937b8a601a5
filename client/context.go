package client

import (
	"context"

	"github.com/virga/virga/lb"
)

// notes are what a context says about the calls made with it.
type notes struct {
	idempotent bool
	choice     lb.Request
}

type notesKey struct{}

func notesFrom(ctx context.Context) notes {
	n, _ := ctx.Value(notesKey{}).(notes)
	return n
}

// Idempotent returns a context whose calls are safe to apply twice, whatever
// their method. They are retried and hedged like a GET.
func Idempotent(ctx context.Context) context.Context {
	n := notesFrom(ctx)
	n.idempotent = true
	return context.WithValue(ctx, notesKey{}, n)
}

// Steer returns a context whose calls pass r to the balancer: a key to hash, or
// metadata to require or prefer. r must not be modified afterwards.
func Steer(ctx context.Context, r lb.Request) context.Context {
	n := notesFrom(ctx)
	n.choice = r
	return context.WithValue(ctx, notesKey{}, n)
}

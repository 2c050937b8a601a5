package rpc_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/ledgerpb"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service/servicetest"
)

func TestAnOverloadedMethodIsShed(t *testing.T) {
	testkit.Slow(t, "overloads a server")
	t.Parallel()
	// The method serves 100 calls a second, and gets 250.
	worker := make(chan struct{}, 1)
	inst := servicetest.New(t).Start((&ledger{answer: func(ctx context.Context, e *entry) (*entry, error) {
		if e.GetId() == "light" {
			return e, nil
		}
		select {
		case worker <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		time.Sleep(10 * time.Millisecond)
		<-worker
		return e, nil
	}}).app(), "logging.level.virga.rpc=off")
	c := ledgerpb.NewLedgerClient(dialPlain(t, inst))

	var callers sync.WaitGroup
	defer callers.Wait()
	var refusal atomic.Pointer[error]
	for end := time.Now().Add(testkit.MaxWait); refusal.Load() == nil; time.Sleep(4 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("no call was refused")
		}
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			var trailer metadata.MD
			_, err := c.Add(ctx, &entry{}, grpc.Trailer(&trailer))
			if reason := trailer.Get(httpapi.RefusedHeader); len(reason) == 1 && reason[0] == string(httpapi.Overloaded) {
				refusal.Store(&err)
			}
		})
	}
	wantCode(t, "a refusal", *refusal.Load(), codes.Unavailable)
	_, err := c.Get(t.Context(), &entry{Id: "light"})
	wantCode(t, "another method", err, codes.OK)
}

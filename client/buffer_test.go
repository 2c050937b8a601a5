package client

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/transport/outbound"
)

func TestGatheringLosesNothing(t *testing.T) {
	broken := errors.New("the sender has gone")
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			content := make([]byte, []int{0, 1, 5000, outbound.SmallBody, outbound.SmallBody + 1, 3 * outbound.SmallBody}[rng.IntN(6)])
			_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(content)
			cut, pause, ending := rng.IntN(len(content)+1), []time.Duration{0, bufferTimeout / 2, time.Hour}[rng.IntN(3)], []error{nil, nil, broken}[rng.IntN(3)]
			body, w := io.Pipe()
			go func() {
				_, _ = w.Write(content[:cut])
				time.Sleep(pause)
				_, _ = w.Write(content[cut:])
				w.CloseWithError(ending)
			}()

			req, start := &http.Request{Body: body, ContentLength: -1}, time.Now()
			bufferQuickBody(t.Context(), req)
			small := len(content) <= outbound.SmallBody && pause < bufferTimeout && ending == nil
			if held := req.GetBody != nil; held != small || held && req.ContentLength != int64(len(content)) {
				t.Fatalf("seed %d: held %v, of length %d", seed, held, req.ContentLength)
			}
			// What has come must pass on without waiting for more.
			got := make([]byte, cut)
			if _, err := io.ReadFull(req.Body, got); err != nil || time.Since(start) > bufferTimeout {
				t.Fatalf("seed %d: the first part took %v: %v", seed, time.Since(start), err)
			}
			rest, err := io.ReadAll(req.Body)
			if !bytes.Equal(append(got, rest...), content) || !errors.Is(err, ending) {
				t.Fatalf("seed %d: read %d of %d bytes, then %v", seed, cut+len(rest), len(content), err)
			}
		})
	}
}

package timing_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/timing"
)

// The client's buffer accepts step bytes at once, and then nothing until the
// client has read them all at the minimum rate.
func TestTransferAllowsForBuffersThatHideProgress(t *testing.T) {
	for _, step := range []int64{4 << 10, timing.Piece, 4 << 20} {
		synctest.Test(t, func(t *testing.T) {
			d := timing.Transfer{Timeout: time.Minute}
			for written := int64(0); written < 32<<20; written += 4 << 10 {
				deadline := d.Deadline(written + 4<<10)
				if written > 0 && written%step == 0 {
					time.Sleep(time.Duration(step) * time.Minute / timing.Piece)
				}
				if time.Now().After(deadline) {
					t.Fatalf("with steps of %d bytes, the client was cut off at %d", step, written)
				}
			}
		})
	}
}

func TestTransferBoundsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := timing.Transfer{Timeout: time.Minute}
		if got := time.Until(d.Deadline(1 << 40)); got != 17*time.Minute || got != timing.MaxStall(time.Minute) {
			t.Errorf("after a fast terabyte: %v", got)
		}
		time.Sleep(time.Hour)
		if got := time.Until(d.Deadline(1 << 40)); got != time.Minute {
			t.Errorf("after a pause of the handler: %v", got)
		}
		endless := timing.Transfer{Timeout: math.MaxInt64}
		if got := time.Until(endless.Deadline(1 << 40)); got < 24*time.Hour {
			t.Errorf("with the longest timeout: %v", got)
		}
	})
}

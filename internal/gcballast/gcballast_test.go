package gcballast_test

import (
	"runtime"
	"testing"

	"github.com/virga/virga/internal/gcballast"
)

func nextCollection() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.NextGC)
}

func TestItPutsOffTheNextCollectionUnlessTheCollectorIsTuned(t *testing.T) {
	for _, c := range []struct{ gogc, limit string }{{"", ""}, {"100", ""}, {"", "1GiB"}} {
		t.Setenv("GOGC", c.gogc)
		t.Setenv("GOMEMLIMIT", c.limit)
		before := nextCollection()
		release := gcballast.Hold()
		if gained := nextCollection() - before; gained > 4<<20 != (c.gogc+c.limit == "") {
			t.Errorf("%+v: gained %d bytes", c, gained)
		}
		release()
	}
}

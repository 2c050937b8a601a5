package kafka

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAProducersRetryIsADuplicateButARepeatedEventIsNot(t *testing.T) {
	s := newSeen()
	for i, c := range []struct {
		value string
		at    int64
		isNew bool
	}{{"a", 1, true}, {"b", 1, true}, {"a", 1, false}, {"b", 1, false}, {"a", 2, true}} {
		if got := s.add(&kgo.Record{Value: []byte(c.value), Timestamp: time.UnixMilli(c.at), Offset: int64(i)}); got != c.isNew {
			t.Errorf("record %d is new: %v, want %v", i, got, c.isNew)
		}
	}
}

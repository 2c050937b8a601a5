package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/virga/virga/internal/spring/props"
)

const (
	maxAnswer     = 64 << 20 // what virga's client reads
	maxFolders    = 100_000  // that search paths match
	maxFolderPath = 4096
	// searchTimeout bounds the search for an answer's files. Folders, symbolic
	// links, imports, applications and profiles multiply its steps.
	searchTimeout = 10 * time.Second

	maxSmallRenders = 16
)

var (
	errSearchTimeout  = fmt.Errorf("the search for files takes longer than %w of %v", props.ErrLimit, searchTimeout)
	errAnswerTooLarge = fmt.Errorf("the answer is larger than %w of %d MiB", props.ErrLimit, maxAnswer>>20)
)

// A renderQueue bounds the memory of the answers that are being rendered, and
// keeps a large or faulty configuration from delaying the others. Each answer is
// first tried within a small share of the limits. Those that need more start
// again, one at a time.
type renderQueue struct{ small, whole chan struct{} }

func newRenderQueue() renderQueue {
	return renderQueue{small: make(chan struct{}, maxSmallRenders), whole: make(chan struct{}, 1)}
}

func (q renderQueue) run(ctx context.Context, render func(props.Share) ([]byte, error)) ([]byte, error) {
	try := func(slots chan struct{}, share props.Share) ([]byte, error) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done():
			return nil, unavailable(ctx.Err())
		}
		return render(share)
	}
	body, err := try(q.small, props.Small)
	if errors.Is(err, props.ErrLimit) {
		return try(q.whole, props.Whole)
	}
	return body, err
}

package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

// maxReplayBytes is how much of a gRPC request is kept for another attempt. grpc-go's
// clients keep as much.
const maxReplayBytes = 256 << 10

var errNotKept = errors.New("the request is too large to send again")

// A replay streams a request's body to one attempt after another, each from the start.
// Closing an attempt's reader wakes its Read even while the client is silent, without
// which net/http could not end the attempt.
type replay struct {
	pieces    chan piece
	committed atomic.Bool // there will be no further attempt
	dropped   atomic.Bool // held no longer starts where the body does

	mu   sync.Mutex // held through a Read
	held []byte
	err  error // follows held
}

type piece struct {
	data []byte
	err  error
}

// makeReplayable sets the Body and GetBody of req. The body is read on a goroutine that
// ends with the exchange, whose requestBody interrupts that read.
func makeReplayable(req *http.Request) *replay {
	b := &replay{pieces: make(chan piece)}
	go b.pump(req.Context(), cmp.Or[io.Reader](req.Body, http.NoBody))
	req.Body, req.GetBody, req.ContentLength = b.newReader(), b.reopen, -1
	return b
}

func (b *replay) pump(ctx context.Context, source io.Reader) {
	defer close(b.pieces)
	buffer := buffers.Get().(*[bufferBytes]byte)
	defer buffers.Put(buffer)
	for {
		n, err := source.Read(buffer[:])
		select {
		case b.pieces <- piece{bytes.Clone(buffer[:n]), err}:
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

func (b *replay) commit() { b.committed.Store(true) }

func (b *replay) reopen() (io.ReadCloser, error) {
	if b.dropped.Load() {
		return nil, errNotKept
	}
	return b.newReader(), nil
}

func (b *replay) newReader() *replayReader {
	return &replayReader{replay: b, closed: make(chan struct{})}
}

// A replayReader is the body of one attempt.
type replayReader struct {
	*replay
	offset  int  // in held
	dropper bool // it is the reader that has dropped the start, and so the only one left
	closed  chan struct{}
	closing sync.Once
}

func (r *replayReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.dropped.Load() && !r.dropper {
		return 0, errNotKept
	}
	if r.offset == len(r.held) && r.err == nil {
		if err := r.receive(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.held[r.offset:])
	r.offset += n
	if r.offset < len(r.held) {
		return n, nil
	}
	return n, r.err
}

// receive adds the next piece to held. r.mu is held.
func (r *replayReader) receive() error {
	select {
	case <-r.closed: // first, so that an attempt that has ended takes nothing more
		return http.ErrBodyReadAfterClose
	default:
	}
	select {
	case <-r.closed:
		return http.ErrBodyReadAfterClose
	case next, ok := <-r.pieces:
		if !ok {
			return context.Canceled
		}
		r.err = next.err
		if r.dropper || r.committed.Load() || len(r.held)+len(next.data) > maxReplayBytes {
			r.dropped.Store(true)
			r.held, r.offset, r.dropper = next.data, 0, true
		} else {
			r.held = append(r.held, next.data...)
		}
		return nil
	}
}

func (r *replayReader) Close() error {
	r.closing.Do(func() { close(r.closed) })
	return nil
}

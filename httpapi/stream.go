package httpapi

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"sync"
	"time"

	"github.com/tmaxmax/go-sse"

	"github.com/virga/virga/internal/quickjson"
	"github.com/virga/virga/internal/transport/result"
)

// download sends the io.ReadCloser in value, and closes it.
func download(ctx context.Context, p *Params, head head, value any) error {
	body, ok := value.(io.ReadCloser)
	if value == nil {
		body = http.NoBody
	} else if !ok {
		return wrongType(value, reflect.TypeFor[io.ReadCloser]())
	}
	closeBody := sync.OnceFunc(func() { _ = body.Close() })
	defer closeBody()
	defer context.AfterFunc(ctx, func() { // wakes a blocked Read
		defer func() { _ = recover() }() // closeBody panics again on the request's goroutine
		closeBody()
	})()
	if done, err := head.writeIfBodiless(p); done {
		return err
	}

	// A source that fails at once can still be answered with an error.
	source := bufio.NewReaderSize(&lastingError{Reader: body}, 32<<10)
	if _, err := source.Peek(1); err != nil && err != io.EOF { // a wrapped EOF is a failure
		return cmp.Or(ctx.Err(), err)
	}
	p.beginStream()
	head.write(p.w, -1)
	if p.r.Method == http.MethodHead {
		return nil
	}
	out := &flusher{w: p.w}
	if _, err := source.WriteTo(out); err != nil && out.err == nil {
		abort(p.r, cmp.Or(ctx.Err(), err))
	}
	return nil
}

// beginStream precedes a response that is written as its source yields it. That source may
// be reading an upload, which an HTTP/1 server would otherwise discard.
func (p *Params) beginStream() {
	p.streaming = true
	if p.form != nil {
		_ = http.NewResponseController(p.w).EnableFullDuplex() // HTTP/2 always is
	}
}

// A lastingError repeats its reader's first error, since [bufio.Reader.WriteTo] drops one
// that came with data, and reads again.
type lastingError struct {
	io.Reader
	err error
}

func (r *lastingError) Read(p []byte) (n int, _ error) {
	if r.err == nil {
		n, r.err = r.Reader.Read(p)
	}
	return n, r.err
}

// abort breaks the connection, so that the caller cannot take a part of a response
// for the whole.
func abort(r *http.Request, err error) {
	report(r, PublicError(r.Context(), err).Status, err)
	panic(http.ErrAbortHandler)
}

// A flusher sends each Write at once. It is safe for concurrent use.
type flusher struct {
	mu  sync.Mutex
	w   http.ResponseWriter
	err error // the caller has gone
}

func (f *flusher) Write(p []byte) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if n, f.err = f.w.Write(p); f.err == nil {
		_ = http.NewResponseController(f.w).Flush() // a failure shows in the next Write
	}
	return n, f.err
}

// An Event is a server-sent event with an id or a name. A stream that needs neither
// can yield its data alone: iter.Seq2[T, error] in place of iter.Seq2[Event[T], error].
//
// A handler's iterator must stop when its context ends, which also happens when a
// service shuts down. An error that it yields ends the stream with an event named
// "error", which a typed client yields as an [*Error].
type Event[T any] struct {
	// ID and Name are optional, and cannot hold a line break. A client gets the last
	// ID that was sent, in this event or an earlier one.
	ID, Name string
	// Data is sent as text if it is a string, and otherwise as JSON.
	Data T
}

// heartbeatInterval keeps proxies from closing a silent event stream.
const heartbeatInterval = 15 * time.Second

var errStopping = NewError(http.StatusServiceUnavailable, string(Draining), "the instance is stopping; open the stream again")

var errCannotFlush = errors.New("events are held back, since middleware has wrapped the ResponseWriter in a type with no Unwrap method")

// sendEvents sends what events yields, which is an iter.Seq2[T, error].
func sendEvents(ctx context.Context, p *Params, head head, events reflect.Value) {
	p.beginStream()
	if head.header.Get("Cache-Control") == "" {
		p.w.Header().Set("Cache-Control", "no-cache")
	}
	head.write(p.w, -1)
	if p.r.Method == http.MethodHead || events.IsNil() {
		return
	}
	// The caller's call lasts until it has the headers.
	if errors.Is(http.NewResponseController(p.w).Flush(), http.ErrNotSupported) {
		report(p.r, http.StatusInternalServerError, errCannotFlush)
	}
	out := &flusher{w: p.w}
	defer sendHeartbeats(out)()

	var err error
	for item, failure := range events.Seq2() {
		if err, _ = failure.Interface().(error); err == nil {
			err = sendEvent(out, item)
		}
		if err != nil || ctx.Err() != nil {
			break
		}
	}
	switch {
	case p.r.Context().Err() != nil: // the caller has gone, which is how most streams end
		return
	case errors.Is(context.Cause(ctx), errStopping):
		err = errStopping
	case err == nil:
		return
	default:
		report(p.r, PublicError(ctx, err).Status, err)
	}
	last := &sse.Message{Type: sse.Type(result.ErrorEvent)}
	last.AppendData(string(PublicError(ctx, err).defaultBody()))
	_, _ = io.WriteString(out, last.String())
}

func sendEvent(out io.Writer, item reflect.Value) (err error) {
	var message sse.Message
	id, name, data := result.EventFields(item)
	if id.IsValid() && !id.IsZero() {
		if message.ID, err = sse.NewID(id.String()); err != nil {
			return err
		}
	}
	if name.IsValid() && !name.IsZero() {
		if message.Type, err = sse.NewType(name.String()); err != nil {
			return err
		}
	}
	if data.Type() == reflect.TypeFor[string]() {
		message.AppendData(data.String() + "\r\n") // which keeps an empty last line, also after \r
	} else {
		text, err := quickjson.Marshal(data.Interface())
		if err != nil {
			return fmt.Errorf("encoding an event: %w", err)
		}
		message.AppendData(string(text))
	}
	if _, err := io.WriteString(out, message.String()); err != nil {
		return NewError(statusCallerLeft, "", "").Wrap(err)
	}
	return nil
}

// sendHeartbeats writes a comment to out at intervals, until stop is called.
func sendHeartbeats(out io.Writer) (stop func()) {
	var running sync.WaitGroup
	done := make(chan struct{})
	running.Go(func() {
		for tick := time.Tick(heartbeatInterval); ; {
			select {
			case <-tick:
				_, _ = io.WriteString(out, ":\n\n")
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		running.Wait()
	}
}

package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/tmaxmax/go-sse"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/quickjson"
	"github.com/virga/virga/internal/transport/result"
	"github.com/virga/virga/resilience"
)

// An opened is the result of a call whose body is still to be read.
type opened[Result any] struct {
	result  Result
	attempt *attempt // nil if nothing is open
}

func (o opened[Result]) discard() {
	if o.attempt != nil {
		_ = o.attempt.Close()
	}
}

// open makes a call whose result is a stream. Its command lasts until the response's
// headers have come.
func (m *Method[Args, Result]) open(ctx context.Context, args Args, req *Request) (Result, error) {
	var fallback resilience.Fallback[opened[Result]]
	if m.Fallback != nil {
		fallback = func(ctx context.Context, cause error) (o opened[Result], err error) {
			o.result, err = m.Fallback(ctx, args, cause)
			return o, err
		}
	}
	work := func(ctx context.Context, c *call) (o opened[Result], err error) {
		a, err := m.send(ctx, c, req)
		if err != nil {
			return o, err
		}
		if a.Status/100 == 2 {
			if o.result, err = m.stream(a); err == nil {
				o.attempt = a
				return o, nil
			}
		} else {
			a.content, _ = io.ReadAll(io.LimitReader(a.response.Body, maxErrorBody)) // the status is worth having without it
			o.result, err = m.interpret(ctx, a)
		}
		_ = a.Close()
		return o, err
	}
	o, err := invoke(ctx, m.command, m.verb, m.path, false, work, fallback, hold[Result])
	return o.result, err
}

const maxErrorBody = 64 << 10

// hold runs a command whose context lives until the stream has been read or closed.
func hold[Result any](ctx context.Context, command resilience.Command[opened[Result]],
	work resilience.Work[opened[Result]], fallback resilience.Fallback[opened[Result]],
) (opened[Result], error) {
	o, release, err := command.Hold(ctx, work, fallback, opened[Result].discard)
	o.attempt.keep(release)
	return o, err
}

// stream returns the result that reads the body of a.
func (m *Method[Args, Result]) stream(a *attempt) (value Result, err error) {
	body := &download{attempt: a}
	dst := reflect.ValueOf(m.bodyOf(&value, a)).Elem()
	if m.shape.Kind == result.Download {
		dst.Set(reflect.ValueOf(body))
		return value, nil
	}
	contentType := a.response.Header.Get("Content-Type")
	if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != result.Events.MediaType() && a.Status != http.StatusNoContent {
		return *new(Result), fmt.Errorf("the %d answer is of type %q, not an event stream", a.Status, contentType)
	}
	dst.Set(eventIterator(dst.Type(), body, a.run.config.MaxResponseBytes))
	return value, nil
}

// A download is a response's body without its Content-Encoding.
type download struct {
	attempt *attempt
	content io.Reader // nil until the first Read, which may block
}

func (d *download) Read(p []byte) (n int, err error) {
	if d.content == nil {
		if d.content, err = decompress(d.attempt.response.Header, d.attempt.response.Body); err != nil {
			return 0, err
		}
	}
	return d.content.Read(p)
}

func (d *download) Close() error { return d.attempt.Close() }

var errStreamUsed = errors.New("an event stream can be read only once")

// eventIterator returns an iter.Seq2[T, error] of the given type, which closes body
// when its loop ends. An error is the last thing that it yields.
func eventIterator(seq reflect.Type, body io.ReadCloser, limit int64) reflect.Value {
	var used atomic.Bool
	return reflect.MakeFunc(seq, func(args []reflect.Value) []reflect.Value {
		itemType := seq.In(0).In(0)
		yield := func(item reflect.Value, err error) bool {
			if err != nil {
				item = reflect.Zero(itemType)
			}
			return args[0].Call([]reflect.Value{item, reflect.ValueOf(&err).Elem()})[0].Bool() && err == nil
		}
		if used.Swap(true) {
			yield(reflect.Value{}, errStreamUsed)
			return nil
		}
		defer body.Close()
		for event, err := range sse.Read(body, &sse.ReadConfig{MaxEventSize: int(min(limit, 1<<30))}) {
			item := reflect.New(itemType).Elem()
			if err == nil {
				err = decodeEvent(event, item, limit)
			} else if errors.Is(err, bufio.ErrTooLong) {
				err = fmt.Errorf("%w: an event has over %d bytes", ErrResponseTooLarge, limit)
			}
			if !errors.Is(err, errNoData) && !yield(item, err) {
				break
			}
		}
		return nil
	})
}

var errNoData = errors.New("the event has no data")

func decodeEvent(event sse.Event, item reflect.Value, limit int64) error {
	if event.Type == result.ErrorEvent {
		var failure struct{ Status int }
		if quickjson.Decode([]byte(event.Data), &failure, limit) == nil && failure.Status >= http.StatusBadRequest {
			return httpapi.ReadError(&http.Response{StatusCode: failure.Status, Body: io.NopCloser(strings.NewReader(event.Data))})
		}
	}
	id, name, data := result.EventFields(item)
	if id.IsValid() {
		id.SetString(event.LastEventID)
		name.SetString(event.Type)
	}
	text := []byte(event.Data)
	switch {
	case data.Type() == reflect.TypeFor[string]():
		data.SetString(event.Data)
	case len(bytes.TrimSpace(text)) > 0:
		if err := quickjson.DecodeValue(text, data.Addr().Interface(), limit); err != nil {
			return fmt.Errorf("decoding an event: %w", err)
		}
	case !id.IsValid(): // such as a heartbeat with only a name
		return errNoData
	}
	return nil
}

package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"reflect"
	"strings"

	"github.com/tmaxmax/go-sse"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/quickjson"
	"github.com/virga/virga/internal/transport/result"
)

const maxErrorBody = 64 << 10

// open sets a result that is a stream, from a response whose headers have come. It
// returns a if the result will read its body.
func (m *typedRoute) open(ctx context.Context, a *attempt, dst any) (_ *attempt, err error) {
	if a.Status/100 != 2 {
		a.content, _ = io.ReadAll(io.LimitReader(a.response.Body, maxErrorBody)) // the status is worth having without it
		if err = m.interpret(ctx, a, dst); err == nil {
			m.setStream(a, dst, http.NoBody)
		}
	} else if err = m.checkStream(a); err == nil {
		m.setStream(a, dst, &download{attempt: a})
		return a, nil
	}
	_ = a.Close()
	return nil, err
}

func (m *typedRoute) checkStream(a *attempt) error {
	if m.shape.Kind == result.Download || a.Status == http.StatusNoContent {
		return nil
	}
	contentType := a.response.Header.Get("Content-Type")
	if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != result.Events.MediaType() {
		return fmt.Errorf("the %d answer is of type %q, not an event stream", a.Status, contentType)
	}
	return nil
}

// setStream sets a result that reads body.
func (m *typedRoute) setStream(a *attempt, dst any, body io.ReadCloser) {
	field := reflect.ValueOf(m.bodyOf(dst, a)).Elem()
	if m.shape.Kind == result.Download {
		field.Set(reflect.ValueOf(body))
	} else {
		field.Set(eventIterator(a.run.caller, field.Type(), body, a.run.config.MaxResponseBytes))
	}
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
// when its loop ends, or when ctx ends before that has begun. An error is the last thing
// that it yields.
func eventIterator(ctx context.Context, seq reflect.Type, body io.ReadCloser, limit int64) reflect.Value {
	claim := context.AfterFunc(ctx, func() { _ = body.Close() })
	return reflect.MakeFunc(seq, func(args []reflect.Value) []reflect.Value {
		itemType := seq.In(0).In(0)
		yield := func(item reflect.Value, err error) bool {
			if err != nil {
				item = reflect.Zero(itemType)
			}
			return args[0].Call([]reflect.Value{item, reflect.ValueOf(&err).Elem()})[0].Bool() && err == nil
		}
		if !claim() {
			yield(reflect.Value{}, cmp.Or(ctx.Err(), errStreamUsed))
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
	case data.Type() == reflect.TypeFor[string]() && (event.Data != "" || event.Type == ""):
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

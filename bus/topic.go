package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/virga/virga/internal/quickjson"
)

// payloadField holds a value whose fields cannot be merged with the event's.
const payloadField = "payload"

// A Topic sends and receives events of your own, whose content is a T.
//
// On the wire T's JSON fields are merged with those of [Event], as in a subclass
// of Spring's RemoteApplicationEvent. A T that is not a JSON object, or that
// has a field of the same name as one of those, goes under "payload".
//
// Delivery is at most once, and in order for each sender: an instance that is
// not connected never receives the event.
type Topic[T any] struct {
	bus  *Bus
	kind string
}

// NewTopic returns the topic for events of the given type, such as
// "PriceChangedEvent". A type is 1 to 128 bytes of any text.
//
// b may be nil, as it is in a service whose bus is turned off. Publish then fails with
// [ErrDisconnected], and a subscriber receives nothing.
func NewTopic[T any](b *Bus, eventType string) Topic[T] {
	return Topic[T]{bus: b, kind: eventType}
}

func (t Topic[T]) subject() (string, error) {
	if t.kind == "" || len(t.kind) > maxToken {
		return "", fmt.Errorf("bus: event type %q must have 1 to %d bytes", t.kind, maxToken)
	}
	if t.bus.shared() && slices.Contains([]string{refreshType, reminderType, ackType, receiptType}, t.kind) {
		return "", fmt.Errorf("bus: event type %q is the bus's own", t.kind)
	}
	return t.bus.subjects.topic(t.kind), nil
}

// Publish sends value to the subscribers that match destination, which is as
// for [Bus.Refresh]. It returns once a server has the event. Unlike a refresh
// event, one that fails with [ErrDisconnected] is not kept.
func (t Topic[T]) Publish(ctx context.Context, destination string, value T) error {
	if t.bus == nil {
		return fmt.Errorf("%w: no bus is configured", ErrDisconnected)
	}
	subject, err := t.subject()
	if err != nil {
		return err
	}
	e, err := t.bus.newEvent(t.kind, destination)
	if err != nil {
		return err
	}
	content, err := quickjson.Marshal(value)
	if err != nil {
		return fmt.Errorf("bus: encode %s: %w", t.kind, err)
	}
	return t.bus.publish(ctx, Message{Subject: subject, Data: wrap(e, content)})
}

// Subscribe calls handle with each event meant for this instance, its own
// included, until stop is called. Calls come one at a time, and delay no other
// subscription. ctx ends when the bus is closed.
func (t Topic[T]) Subscribe(handle func(ctx context.Context, e Event, value T)) (stop func(), err error) {
	if t.bus == nil {
		return func() {}, nil
	}
	subject, err := t.subject()
	if err != nil {
		return nil, err
	}
	return t.bus.subscribe(subject, func(m Message) error {
		e, content, err := unwrap(m.Data)
		if err != nil {
			return err
		}
		if mine, err := t.bus.addressed(e); !mine {
			return err
		}
		var value T
		if err := quickjson.Decode(content, &value, int64(len(m.Data))); err != nil {
			return fmt.Errorf("decode %s: %w", t.kind, err)
		}
		handle(t.bus.ctx, e, value)
		return nil
	})
}

// reserved ignores case because encoding/json does.
func reserved(field string) bool {
	return slices.ContainsFunc([]string{"type", "timestamp", "originService", "destinationService", "id", payloadField},
		func(name string) bool { return strings.EqualFold(name, field) })
}

// wrap joins an event and its compact JSON content into one object.
func wrap(e Event, content []byte) []byte {
	var fields map[string]json.RawMessage
	flat := json.Unmarshal(content, &fields) == nil && len(fields) > 0
	for field := range fields {
		flat = flat && !reserved(field)
	}
	head := encode(e)
	head[len(head)-1] = ','
	if flat {
		return append(head, content[1:]...)
	}
	return fmt.Appendf(head, "%q:%s}", payloadField, content)
}

func unwrap(data []byte) (e Event, content []byte, err error) {
	e, err = decodeEvent(data)
	if err != nil {
		return e, nil, err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return e, nil, err
	}
	for field := range fields {
		if reserved(field) && field != payloadField {
			delete(fields, field)
		}
	}
	// Beside other fields, it is just one field of an event from Spring.
	if payload, ok := fields[payloadField]; ok && len(fields) == 1 {
		return e, payload, nil
	}
	content, err = json.Marshal(fields)
	return e, content, err
}

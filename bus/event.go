package bus

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/virga/virga/internal/spring/ant"
)

const (
	refreshType = "RefreshRemoteApplicationEvent"
	ackType     = "AckRemoteApplicationEvent"

	// Spring ignores these two, since it has no such classes.
	receiptType  = "ReceiptRemoteApplicationEvent"
	reminderType = "RefreshReminderRemoteApplicationEvent"

	refreshClass = "org.springframework.cloud.bus.event." + refreshType

	maxDestination = 512
	maxToken       = 128 // an event's id or type, which become part of a subject
)

// Event holds the fields that every event has.
type Event struct {
	Type        string `json:"type"`
	Timestamp   int64  `json:"timestamp"` // Unix milliseconds, by the sender's clock
	Origin      string `json:"originService"`
	Destination string `json:"destinationService"`
	ID          string `json:"id"`
}

// An Ack is one instance's answer to a refresh event. Its Origin is that
// instance.
type Ack struct {
	Event
	AckID          string `json:"ackId"` // the id of the event answered
	AckDestination string `json:"ackDestinationService"`
	AckClass       string `json:"event"` // Spring's class name for it

	// Version is the version of the configuration that the instance holds.
	Version string `json:"version,omitempty"`
	// Error is why it did not take a newer one, or empty if all went well.
	Error string `json:"error,omitempty"`
}

// NewID returns a unique id in Spring's form: app:port:random, or
// app:profiles:port:random.
func NewID(app string, port int, profiles ...string) string {
	if len(profiles) > 0 {
		app += ":" + strings.Join(profiles, ",")
	}
	return app + ":" + strconv.Itoa(port) + ":" + strings.ReplaceAll(uuid.NewString(), "-", "")
}

// aliases lists the spellings of an id: under each name, with each profile
// alone, and with no profile, so that app:port always finds an instance.
func aliases(id string, names []string) []string {
	parts := strings.Split(id, ":")
	tails := [][]string{parts[1:]}
	if len(parts) > 1 && strings.Contains(parts[1], ",") {
		for profile := range strings.SplitSeq(parts[1], ",") {
			tails = append(tails, append([]string{profile}, parts[2:]...))
		}
	}
	if len(parts) == 4 {
		tails = append(tails, parts[2:])
	}
	var all []string
	for _, name := range append(parts[:1:1], names...) {
		for _, tail := range tails {
			all = append(all, strings.Join(append([]string{name}, tail...), ":"))
		}
	}
	return all
}

func compileDestination(destination string) (*ant.Pattern, error) {
	if len(destination) > maxDestination {
		return nil, fmt.Errorf("%w: longer than %d bytes", ErrDestination, maxDestination)
	}
	if strings.TrimSpace(destination) == "" {
		destination = "**"
	}
	p, err := ant.Compile(destination, ':')
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDestination, err)
	}
	return p, nil
}

// addressed reports whether e is meant for this instance.
func (b *Bus) addressed(e Event) (bool, error) {
	p, err := compileDestination(e.Destination)
	return err == nil && slices.ContainsFunc(b.aliases, p.Match), err
}

// newEvent completes a destination as Spring does: "app" and "app:port" stand
// for every id that starts so.
func (b *Bus) newEvent(kind, destination string) (Event, error) {
	destination = strings.TrimSpace(destination)
	switch {
	case destination == "" || destination == "**":
		destination = "**"
	case strings.Count(destination, ":") <= 1 && !strings.HasSuffix(destination, ":**"):
		destination += ":**"
	}
	_, err := compileDestination(destination)
	return Event{
		Type:        kind,
		Timestamp:   time.Now().UnixMilli(),
		Origin:      b.id,
		Destination: destination,
		ID:          uuid.NewString(),
	}, err
}

func decodeEvent(data []byte) (e Event, err error) {
	if err := json.Unmarshal(data, &e); err != nil {
		return e, err
	}
	if e.ID == "" || len(e.ID) > maxToken {
		return e, errors.New("the event's id is missing or too long")
	}
	return e, nil
}

func encode[T Event | Ack](v T) []byte {
	data, _ := json.Marshal(v) // strings and integers cannot fail
	return data
}

// subjects derives the bus's subjects from its root. Answers and users'
// events have their own, so that NATS delivers them only to their subscribers.
// Names are hex-encoded to stay one token with no wildcard.
type subjects string

func (s subjects) refresh() string  { return string(s) }
func (s subjects) reminder() string { return string(s) + ".reminder" }
func (s subjects) allAcks() string  { return string(s) + ".ack.*" }

func (s subjects) acks(id string) string {
	return string(s) + ".ack." + hex.EncodeToString([]byte(id))
}

// of returns the subject of a message that came without one, as Spring's do.
func (s subjects) of(data []byte) (string, error) {
	var e struct {
		Type string `json:"type"`
		// An application's own event may have such fields, of any type.
		AckID    any `json:"ackId"`
		AckClass any `json:"event"`
	}
	if err := json.Unmarshal(data, &e); err != nil {
		return "", err
	}
	id, _ := e.AckID.(string)
	switch {
	case e.Type == refreshType:
		return s.refresh(), nil
	case e.Type == reminderType:
		return s.reminder(), nil
	case (e.Type == ackType || e.Type == receiptType) && e.AckClass == refreshClass: // Spring acknowledges other events too
		return s.acks(id), nil
	}
	return s.topic(e.Type), nil
}

func (s subjects) topic(kind string) string {
	return string(s) + ".event." + hex.EncodeToString([]byte(kind))
}

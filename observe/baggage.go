package observe

import (
	"context"
	"log/slog"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/baggage"
	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/client"
)

const (
	baggageHeader = "Baggage"
	// maxBaggageBytes is W3C's limit for the header.
	maxBaggageBytes = 8192
	maxFieldBytes   = 1024
)

// Baggage names the values that follow a request from service to service. It needs
// no tracing. The zero value passes nothing on, and costs nothing.
//
// A handler reads and changes the values with go.opentelemetry.io/otel/baggage.
type Baggage struct {
	// RemoteFields are headers that go from a request to the calls made for it.
	RemoteFields []string
	// LogFields are remote fields, or members of the W3C baggage header, that
	// [LogHandler] adds to records.
	LogFields []string
}

func (b Baggage) isOff() bool { return len(b.RemoteFields)+len(b.LogFields) == 0 }

// Handler puts each request's remote fields and W3C baggage in its context.
func (b Baggage) Handler(next http.Handler) http.Handler {
	return b.handler(next, true)
}

// ProxyHandler is Handler for a proxy. It only logs the fields, because a proxy
// has its own rules for the headers that it passes on.
func (b Baggage) ProxyHandler(next http.Handler) http.Handler {
	return b.handler(next, false)
}

func (b Baggage) handler(next http.Handler, passOn bool) http.Handler {
	if b.isOff() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if bag := b.extract(r.Header); bag.Len() > 0 {
			r = r.WithContext(b.attach(r.Context(), bag, passOn))
		}
		next.ServeHTTP(w, r)
	})
}

// Join is Handler for another protocol. It returns ctx with the baggage in header.
func (b Baggage) Join(ctx context.Context, header http.Header) context.Context {
	if b.isOff() {
		return ctx
	}
	return b.attach(ctx, b.extract(header), true)
}

func (b Baggage) attach(ctx context.Context, bag baggage.Baggage, passOn bool) context.Context {
	ctx = context.WithValue(ctx, loggedBaggageKey{}, b.logged(bag))
	if passOn {
		ctx = baggage.ContextWithBaggage(ctx, bag)
	}
	return ctx
}

func (b Baggage) extract(h http.Header) baggage.Baggage {
	bag, _ := baggage.Parse(strings.Join(h[baggageHeader], ",")) // it keeps the valid members
	members := bag.Members()
	for _, field := range b.RemoteFields {
		// A member must not become a header: a gateway that removes or sets the header
		// does not look into the baggage.
		for _, member := range members {
			if strings.EqualFold(member.Key(), field) {
				bag = bag.DeleteMember(member.Key())
			}
		}
		if value := h.Get(field); isFieldValue(value) {
			if member, err := baggage.NewMemberRaw(field, value); err == nil {
				bag, _ = bag.SetMember(member) // it fails only for the zero Member
			}
		}
	}
	return bag
}

func isFieldValue(value string) bool {
	return value != "" && len(value) <= maxFieldBytes && httpguts.ValidHeaderFieldValue(value)
}

type loggedBaggageKey struct{}

func (b Baggage) logged(bag baggage.Baggage) (attrs []slog.Attr) {
	members := bag.Members()
	for _, field := range b.LogFields {
		for _, member := range members {
			if strings.EqualFold(member.Key(), field) && len(member.Value()) <= maxFieldBytes {
				attrs = append(attrs, slog.String(field, member.Value()))
				break
			}
		}
	}
	return attrs
}

// loggedBaggage returns the log fields of the request that ctx belongs to. They must
// not be modified.
func loggedBaggage(ctx context.Context) []slog.Attr {
	attrs, _ := ctx.Value(loggedBaggageKey{}).([]slog.Attr)
	return attrs
}

// ClientHooks returns hooks that do what the given ones do, and also send the
// context's baggage with each attempt. A header that the call has already is kept.
func (b Baggage) ClientHooks(hooks client.Hooks) client.Hooks {
	if b.isOff() {
		return hooks
	}
	next := hooks.AttemptStart
	hooks.AttemptStart = func(ctx context.Context, attempt client.Attempt, header http.Header) context.Context {
		b.inject(baggage.FromContext(ctx), header)
		if next == nil {
			return ctx
		}
		return next(ctx, attempt, header)
	}
	return hooks
}

func (b Baggage) inject(bag baggage.Baggage, h http.Header) {
	if bag.Len() == 0 {
		return
	}
	for _, field := range b.RemoteFields {
		if len(h.Values(field)) > 0 {
			bag = bag.DeleteMember(field) // so that the two cannot disagree
		} else if value := bag.Member(field).Value(); isFieldValue(value) {
			h.Set(field, value)
		}
	}
	if text := bag.String(); text != "" && len(text) <= maxBaggageBytes && len(h[baggageHeader]) == 0 {
		h[baggageHeader] = []string{text}
	}
}

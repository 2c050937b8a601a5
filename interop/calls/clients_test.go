package calls

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/quickjson"
)

// A source makes random values.
type source struct{ *rand.Rand }

func maybe[T any](s source, v T) *T { return pick(s.Rand, nil, &v, &v) }

func (s source) text() string {
	var text strings.Builder
	for range s.IntN(4) {
		text.WriteString(pick(s.Rand, "a", "Z", " ", ",", "é", "中", "😀", "+", "&", "=", "%", ";", "?", "#", `"`, "<"))
	}
	return text.String()
}

func (s source) texts() (texts []string) {
	for range s.IntN(3) {
		texts = append(texts, s.text())
	}
	return texts
}

func (s source) time() time.Time {
	return time.Unix(s.Int64N(1<<33)-1<<31, pick(s.Rand, 0, s.Int64N(1e9))).In(time.FixedZone("", (s.IntN(49)-24)*1800))
}

func (s source) duration() time.Duration { return time.Duration(int64(s.Uint64()) >> s.IntN(64)) }

func (s source) order() Order {
	return Order{
		ID: maybe(s, int64(s.Uint64())), Qty: maybe(s, s.Int32()), Price: maybe(s, s.NormFloat64()*math.Pow10(s.IntN(60)-30)),
		Paid: maybe(s, s.IntN(2) == 0), Note: maybe(s, s.text()), Tags: s.texts(), Stock: pick(s.Rand, nil, map[string]int32{s.text(): s.Int32()}),
		Within: maybe(s, s.duration()), Created: maybe(s, s.time()), Day: maybe(s, httpapi.LocalDate(s.time())), At: maybe(s, httpapi.LocalDateTime(s.time())),
	}
}

func (s source) search() Search {
	return Search{
		Q: maybe(s, s.text()), Page: maybe(s, s.Int32()), Exact: maybe(s, s.IntN(2) == 0), Within: maybe(s, s.duration()),
		Since: maybe(s, s.time()), Day: maybe(s, httpapi.LocalDate(s.time())), Tag: s.texts(), ID: pick(s.Rand, nil, []int64{1}, []int64{-1, 2}),
	}
}

func encode(t *testing.T, v any) string {
	t.Helper()
	data, err := quickjson.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// callWithFeign has Feign make the same calls to both twins.
func (w twins) callWithFeign(t *testing.T) {
	s := source{rand.New(rand.NewPCG(2, 2))}
	requests := []request{{http.MethodPost, "/feign/item", "text/plain", "none"}}
	for range 150 {
		requests = append(requests,
			request{http.MethodPost, "/feign/orders", jsonType, encode(t, s.order())},
			request{http.MethodPost, "/feign/search", jsonType, encode(t, s.search())},
			request{http.MethodPost, "/feign/item", "text/plain", "x" + s.text()},
		)
	}
	for _, req := range requests {
		java, virga := req.send(t, w.java, "Shop", w.java), req.send(t, w.java, "Shop", w.virga)
		if java.status != http.StatusOK || java.String() != virga.String() {
			t.Errorf("%v:\n Java %v\n Go   %v", req, java, virga)
		}
	}
}

// callWithGo checks that both twins send back what the generated client sent.
func (w twins) callWithGo(t *testing.T) {
	for _, base := range []string{w.java, w.virga} {
		s, ctx := source{rand.New(rand.NewPCG(3, 3))}, t.Context()
		shop := NewShopClient(w.fleet.Client(), ShopFallback{}, client.WithURL(base))
		for range 150 {
			echoes(t, s.order(), func(o Order) (Order, error) { return shop.Place(ctx, o) })
			echoes(t, s.search(), func(q Search) (Search, error) { return shop.Search(ctx, q) })
			echoes(t, s.search(), func(q Search) (Search, error) { return shop.SearchByForm(ctx, q) })
			echoes(t, "x"+s.text(), func(name string) (string, error) { return shop.Item(ctx, name) })
			echoes(t, "x"+s.text(), func(text string) (string, error) { return shop.Note(ctx, nil, text) })
		}
		for _, tags := range [][]string{nil, {}} { // only Java's answer tells them apart
			if got, err := shop.Search(ctx, Search{Tag: tags}); err != nil || base == w.java && (got.Tag == nil) != (tags == nil) {
				t.Errorf("sent %#v, got %#v, %v", tags, got.Tag, err)
			}
		}
		echoes(t, "中", func(text string) (string, error) { return shop.Note(ctx, new("text/plain;charset=GBK"), text) })
		_, err := shop.Item(ctx, "none")
		if e, ok := errors.AsType[*httpapi.Error](err); !ok || e.Status != http.StatusNotFound || e.Message != "no such item" {
			t.Errorf("%s: got %v", base, err)
		}
	}
}

func echoes[T any](t *testing.T, sent T, call func(T) (T, error)) {
	t.Helper()
	got, err := call(sent)
	if search, ok := any(sent).(Search); ok && len(search.Tag) == 1 && errors.Is(err, client.ErrArgument) {
		return // an only item that would be split or trimmed
	}
	if want := meaning(encode(t, sent)); err != nil || meaning(encode(t, got)) != want {
		t.Errorf("sent %s\n got %s, %v", want, meaning(encode(t, got)), err)
	}
}

// readJavaForms asks for compressed answers, with times and charsets of every kind.
func (w twins) readJavaForms(t *testing.T) {
	ctx, s := t.Context(), source{rand.New(rand.NewPCG(4, 4))}
	java := NewJavaOnlyClient(w.fleet.Client(), JavaOnlyFallback{}, client.WithURL(w.java), client.WithInterceptors(func(r *http.Request) error {
		r.Header.Set("Accept-Encoding", "gzip")
		return nil
	}))
	if a := (request{method: http.MethodGet, target: "/times/0"}).send(t, w.java, "Accept-Encoding", "gzip"); json.Valid([]byte(a.body)) {
		t.Fatal("Java does not compress")
	}
	for range 200 {
		want := s.time().Truncate(time.Millisecond)
		if want.Sub(time.Unix(0, 0)).Abs() < 1e10*time.Millisecond {
			continue // its milliseconds would be read as seconds
		}
		times, err := java.Times(ctx, want.UnixMilli())
		if err != nil || len(times) != 10 {
			t.Fatalf("%v: got %v, %v", want, times, err)
		}
		for form, got := range times {
			if !got.Equal(want) {
				t.Errorf("%s: got %v, want %v", form, got.UTC(), want.UTC())
			}
		}
	}
	for charset, text := range map[string]string{"ISO-8859-1": "é\u0080", "GBK": "中文", "UTF-16": "é😀", "windows-1251": "я", "Big5": "許"} {
		if got, err := java.Text(ctx, charset, text); got != text || err != nil {
			t.Errorf("text in %s: got %q, %v", charset, got, err)
		}
		if got, err := java.JSON(ctx, charset, []string{text}); !slices.Equal(got, []string{text}) || err != nil {
			t.Errorf("JSON in %s: got %q, %v", charset, got, err)
		}
	}
}

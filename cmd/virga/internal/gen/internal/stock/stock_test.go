package stock_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/go-kit/kit/endpoint"

	"github.com/virga/virga/client"
	"github.com/virga/virga/cmd/virga/internal/gen/internal/crud"
	"github.com/virga/virga/cmd/virga/internal/gen/internal/stock"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var errNoItem = httpapi.NewError(http.StatusNotFound, "no_item", "no such item")

// warehouse answers with something made of its arguments.
type warehouse struct{}

func (warehouse) Get(_ context.Context, key stock.SKU) (stock.Item, error) {
	switch key {
	case "gone":
		return stock.Item{}, errNoItem.Withf("%s is sold out", key)
	case "broken":
		return stock.Item{}, errors.New("secret")
	}
	return stock.Item{SKU: key}, nil
}

func (warehouse) Put(_ context.Context, _ stock.SKU, v stock.Item) (stock.Item, error) { return v, nil }
func (warehouse) Delete(context.Context, stock.SKU) error                              { return nil }
func (warehouse) Ping(context.Context) error                                           { return nil }
func (warehouse) Doc(_ context.Context, path string) (string, error)                   { return path, nil }
func (warehouse) Label(_ context.Context, _ uint16, image []byte) ([]byte, error)      { return image, nil }
func (warehouse) Note(context.Context, string) error                                   { return nil }
func (warehouse) SignUp(context.Context, string, *stock.Profile) error                 { return nil }

func (warehouse) Bin(context.Context, string, int64, string, *string, ...string) ([]string, error) {
	return nil, nil
}

func (warehouse) Search(context.Context, stock.Filter, url.Values) ([]stock.Item, error) {
	return nil, nil
}

func (warehouse) Import(_ context.Context, _ bool, ids []uint64) (map[string]int, error) {
	return map[string]int{"count": len(ids)}, nil
}

func (warehouse) Upload(_ context.Context, manual httpapi.File) (int64, error) {
	return io.Copy(io.Discard, manual.Content)
}

func (warehouse) Album(context.Context, string, httpapi.File, *httpapi.File, []httpapi.File) error {
	return nil
}

// A pair is a generated client and a generated server, joined by a socket.
type pair struct {
	*stock.StockClient
	arrived chan any    // the arguments of each call, as the server read them
	lines   chan string // and its method and target
}

// digest replaces a file's content, which lasts only as long as its handler,
// with a hash of it.
func digest(f *httpapi.File) {
	hash := sha256.New()
	_, _ = io.Copy(hash, f.Content)
	f.Content = bytes.NewReader(hash.Sum(nil))
}

func connect(t *testing.T, fallback stock.StockFallback) *pair {
	p := &pair{arrived: make(chan any, 10), lines: make(chan string, 10)}
	mux := http.NewServeMux()
	stock.MountStock(mux, warehouse{}, httpapi.WithMiddleware(func(next endpoint.Endpoint) endpoint.Endpoint {
		return func(ctx context.Context, request any) (any, error) {
			if album, ok := request.(stock.StockAlbumArgs); ok {
				request = digestAll(album)
			}
			p.arrived <- request
			return next(ctx, request)
		}
	}))
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.lines <- r.Method + " " + r.RequestURI
		mux.ServeHTTP(w, r.WithContext(httpapi.WithErrorHook(r.Context(), func(*http.Request, int, error) {})))
	}))
	t.Cleanup(srv.Close)
	c, err := client.New(client.Settings{Services: map[string]client.Service{
		"stock": {Servers: []string{srv.URL}, ReadTimeout: testkit.MaxWait},
	}}, client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	p.StockClient = stock.NewStockClient(c, fallback)
	return p
}

func digestAll(album stock.StockAlbumArgs) stock.StockAlbumArgs {
	digest(&album.Cover)
	if album.Back != nil {
		digest(album.Back)
	}
	for i := range album.Photos {
		digest(&album.Photos[i])
	}
	return album
}

// expect checks that the last call arrived with args, and returns its request
// line.
func (p *pair) expect(t *testing.T, err error, args any) string {
	t.Helper()
	if err != nil {
		t.Fatalf("sending %#v: %v", args, err)
	}
	if got := <-p.arrived; !reflect.DeepEqual(got, args) {
		t.Fatalf("sent %#v\n got %#v", args, got)
	}
	return <-p.lines
}

// expectIf is expect for a call that must be refused unless it is sendable.
func (p *pair) expectIf(t *testing.T, sendable bool, err error, args any) {
	t.Helper()
	if sendable {
		p.expect(t, err, args)
	} else if !errors.Is(err, client.ErrArgument) || len(p.lines) > 0 {
		t.Fatalf("%#v was not refused: %v", args, err)
	}
}

func TestPathVariableIsOneSegment(t *testing.T) {
	p := connect(t, stock.StockFallback{})
	for code, want := range map[string]string{"row/4": "row%2F4", "50% off": "50%25%20off", "k:9": "k:9", "größe": "gr%C3%B6%C3%9Fe"} {
		_, err := p.Bin(t.Context(), code, -1, "north", nil, "c++ & go")
		line := p.expect(t, err, stock.StockBinArgs{Code: code, Row: -1, Tenant: "north", Tags: []string{"c++ & go"}})
		if want = "GET /api/bins/" + want + "/-1?tag=c%2B%2B%20%26%20go"; line != want {
			t.Errorf("got %s, want %s", line, want)
		}
	}
}

func TestStructOnAGetBecomesItsQuery(t *testing.T) {
	p := connect(t, stock.StockFallback{})
	filter := stock.Filter{Paging: crud.Paging{Page: 2}, SKUs: []stock.SKU{"a", "b"}, MaxPrice: new(float32(0.1)), Within: 90 * time.Second}
	extra := url.Values{"sort": {"name,desc"}}
	_, err := p.Search(t.Context(), filter, extra)
	const want = "GET /api/items/?page=2&sku=a&sku=b&maxPrice=0.1&inStock=false&within=PT1M30S&sort=name%2Cdesc"
	if line := p.expect(t, err, stock.StockSearchArgs{Filter: filter, Extra: extra}); line != want {
		t.Errorf("got %s", line)
	}
}

func TestTypedErrorsAndFallbacks(t *testing.T) {
	var causes []error
	p := connect(t, stock.StockFallback{Get: func(_ context.Context, key stock.SKU, cause error) (stock.Item, error) {
		causes = append(causes, cause)
		return stock.Item{SKU: key, Name: "cached"}, nil
	}})
	_, err := p.Get(t.Context(), "gone")
	if e, ok := errors.AsType[*httpapi.Error](err); !ok || !errors.Is(err, errNoItem) || e.Message != "gone is sold out" || len(causes) > 0 {
		t.Errorf("got %v after %d fallbacks", err, len(causes))
	}
	item, err := p.Get(t.Context(), "broken")
	if err != nil || item != (stock.Item{SKU: "broken", Name: "cached"}) || len(causes) != 1 {
		t.Fatalf("got %v, %v after %d fallbacks", item, err, len(causes))
	}
	if !errors.Is(causes[0], httpapi.NewError(500, "", "")) || strings.Contains(causes[0].Error(), "secret") {
		t.Errorf("the cause is %v", causes[0])
	}
}

var awkward = []string{
	"", "/", ".", "..", "%", "%2F", "%2e", "+", " ", "\t", "?", "#", "&", "=", ";", ",", ":", "\\", `"`, "'", "{", "}", "*",
	"\r", "\n", "\r\nX-Admin: 1", "\x00", "\x7f", "\xff", "\uFEFF", "größe", "库存", "🙂", "null", "a", "--", "=?utf-8?q?x?=",
}

type source struct{ *rand.Rand }

func (s source) text() (text string) {
	for range 1 + s.IntN(3) {
		text += awkward[s.IntN(len(awkward))]
	}
	return text
}

func (s source) texts() (texts []string) {
	for range s.IntN(3) {
		texts = append(texts, s.text())
	}
	return texts
}

func maybe[T any](s source, v T) *T {
	if s.IntN(2) == 0 {
		return nil
	}
	return &v
}

func isSegment(text string) bool { return !slices.Contains([]string{"", ".", "..", "/"}, text) }

func isPrintable(text string) bool { return !strings.ContainsAny(text, "\r\n\x00\x7f") }

func isHeader(text string) bool { return isPrintable(text) && strings.Trim(text, " \t") == text }

// isList reports whether a server reads texts as they were sent.
func isList(texts []string) bool {
	return len(texts) != 1 || texts[0] != "" && texts[0] == strings.TrimSpace(texts[0]) && !strings.Contains(texts[0], ",")
}

func TestValuesArriveExactlyOrAreRefused(t *testing.T) {
	p, ctx := connect(t, stock.StockFallback{}), t.Context()
	s := source{rand.New(rand.NewPCG(4, 6))}
	for range 300 {
		bin := stock.StockBinArgs{Code: s.text(), Row: int64(s.Uint64()), Tenant: s.text(), Trace: maybe(s, s.text()), Tags: s.texts()}
		_, err := p.Bin(ctx, bin.Code, bin.Row, bin.Tenant, bin.Trace, bin.Tags...)
		p.expectIf(t, isSegment(bin.Code) && isHeader(bin.Tenant) && (bin.Trace == nil || isHeader(*bin.Trace)) && isList(bin.Tags), err, bin)

		key := stock.SKU(s.text())
		p.expectIf(t, isSegment(string(key)), p.Delete(ctx, key), stock.StockDeleteArgs{Key: key})

		path := s.text() + s.text()
		segments := strings.Split(path, "/")
		if last := len(segments) - 1; segments[last] == "" {
			segments = segments[:last]
		}
		doc, err := p.Doc(ctx, path)
		p.expectIf(t, !slices.ContainsFunc(segments, func(s string) bool { return !isSegment(s) }), err, stock.StockDocArgs{Path: path})
		if err == nil && doc != path {
			t.Fatalf("%q came back as %q", path, doc)
		}

		search := stock.StockSearchArgs{Extra: url.Values{"x" + s.text(): {s.text(), s.text()}}, Filter: stock.Filter{
			Paging: crud.Paging{Page: s.Int(), Size: uint8(s.Uint32())}, Text: s.text(), InStock: s.IntN(2) == 0,
			MaxPrice: maybe(s, float32(s.NormFloat64()*math.Pow(10, s.NormFloat64()*5))), Within: time.Duration(s.Int64()),
			Since: time.Unix(s.Int64N(1<<32), s.Int64N(1e9)).UTC(), Origin: maybe(s, netip.MustParseAddr("fe80::1%eth0")),
		}}
		_, err = p.Search(ctx, search.Filter, search.Extra)
		p.expect(t, err, search)

		signUp := stock.StockSignUpArgs{Password: s.text(), Profile: &stock.Profile{Nick: s.text(), Langs: s.texts()}}
		p.expectIf(t, isList(signUp.Profile.Langs), p.SignUp(ctx, signUp.Password, signUp.Profile), signUp)

		text := s.text()
		p.expect(t, p.Note(ctx, text), stock.StockNoteArgs{Text: text})

		if item := (stock.Item{Name: text, Price: s.Float64()}); utf8.ValidString(text) {
			got, err := p.Put(ctx, "k", item)
			if p.expect(t, err, stock.StockPutArgs{Key: "k", Value: item}); got != item {
				t.Fatalf("%v came back as %v", item, got)
			}
		}
	}
}

func TestFilesArriveExactlyOrAreRefused(t *testing.T) {
	p := connect(t, stock.StockFallback{})
	s := source{rand.New(rand.NewPCG(4, 7))}
	for range 300 {
		sendable := true
		// file returns the same file twice: as it is sent, and as it should arrive.
		file := func() (sent, want httpapi.File) {
			name, content := s.text()+"f"+strings.NewReplacer("/", "", "\\", "").Replace(s.text()), s.text()
			sendable = sendable && isPrintable(name)
			base := name[strings.LastIndexAny(name, `/\`)+1:]
			return httpapi.File{Name: name, Content: strings.NewReader(content)},
				httpapi.File{Name: base, ContentType: "application/octet-stream", Content: strings.NewReader(content)}
		}
		sent := stock.StockAlbumArgs{Title: s.text()}
		want := sent
		sent.Cover, want.Cover = file()
		if s.IntN(4) == 0 {
			a, b := file()
			sent.Back, want.Back = &a, &b
		}
		for range s.IntN(3) {
			a, b := file()
			sent.Photos, want.Photos = append(sent.Photos, a), append(want.Photos, b)
		}
		err := p.Album(t.Context(), sent.Title, sent.Cover, sent.Back, sent.Photos)
		p.expectIf(t, sendable, err, digestAll(want))
	}
}

func TestOtherBodiesAndResults(t *testing.T) {
	p, ctx := connect(t, stock.StockFallback{}), t.Context()
	p.expect(t, p.Ping(ctx), stock.StockPingArgs{})

	counts, err := p.Import(ctx, true, []uint64{math.MaxUint64})
	if line := p.expect(t, err, stock.StockImportArgs{DryRun: true, IDs: []uint64{math.MaxUint64}}); fmt.Sprint(line, counts) != "POST /api/import?dryRun=truemap[count:1]" {
		t.Errorf("got %s and %v", line, counts)
	}
	image, err := p.Label(ctx, 7, []byte{0, 255})
	if p.expect(t, err, stock.StockLabelArgs{ID: 7, Image: []byte{0, 255}}); !bytes.Equal(image, []byte{0, 255}) {
		t.Errorf("got %v", image)
	}
	_, err = p.Put(ctx, "k", stock.Item{Price: math.NaN()})
	p.expectIf(t, false, err, "NaN")
	_, err = p.Upload(ctx, httpapi.File{Name: "empty"})
	p.expectIf(t, false, err, "a file without content")
}

type zeros struct{}

func (zeros) Read(b []byte) (int, error) {
	clear(b)
	return len(b), nil
}

func TestUploadDoesNotGrowMemory(t *testing.T) {
	const size = 200 << 20
	p := connect(t, stock.StockFallback{})
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	n, err := p.Upload(t.Context(), httpapi.File{Name: "big.bin", Content: io.LimitReader(zeros{}, size)})
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || n != size || allocated > size/20 {
		t.Errorf("%d bytes arrived, with %d allocated: %v", n, allocated, err)
	}
}

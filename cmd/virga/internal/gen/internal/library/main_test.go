package library_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/virga/virga/cmd/virga/internal/gen/internal/library"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

func TestMain(m *testing.M) { testkit.Main(m) }

var errShelfFull = httpapi.NewError(http.StatusConflict, "shelf_full", "the shelf is full")

// desk answers according to its arguments.
type desk struct {
	pipe  *io.PipeReader // the scan "slow"
	ended chan struct{}  // gets a value when an endless stream has stopped
}

func (desk) Clear(context.Context) error { return nil }
func (desk) Audit(context.Context) error { return nil }

func (desk) Add(_ context.Context, shelf string, _ *int, _ library.Book) (httpapi.Response[struct{}], error) {
	if shelf == "F1" {
		return httpapi.Response[struct{}]{}, errShelfFull.WithHeader("Retry-After", "7")
	}
	return httpapi.Created("/books/1", struct{}{}), nil
}

func (desk) Get(_ context.Context, id int64, _ *string) (httpapi.Response[library.Book], error) {
	if id == 2 {
		return httpapi.Response[library.Book]{Status: http.StatusMovedPermanently, Header: http.Header{"Location": {"/books/1"}}}, nil
	}
	return httpapi.Response[library.Book]{Header: http.Header{"ETag": {`"v1"`}}, Body: library.Book{Title: "Emma"}}, nil
}

func (desk) List(_ context.Context, lang string, paging httpapi.Pageable) (httpapi.Page[string], error) {
	return httpapi.NewPage([]string{lang, fmt.Sprint(paging.Sort)}, paging, 5), nil
}

func (desk) Search(_ context.Context, s library.Search) (library.Search, error) { return s, nil }
func (desk) Report(context.Context) (string, error)                             { return "é,b\n", nil }
func (desk) Sheet(context.Context) (library.CSV, error)                         { return library.CSV("a,b\n"), nil }

func (d desk) Scan(_ context.Context, name string) (r httpapi.Response[io.ReadCloser], err error) {
	broken := iotest.ErrReader(errors.New("secret"))
	switch name {
	case "slow":
		r.Body = d.pipe
	case "unreadable":
		r.Body = io.NopCloser(broken)
	case "torn":
		r.Body = io.NopCloser(io.MultiReader(strings.NewReader("half"), broken))
	default:
		r.Header = http.Header{"Content-Disposition": {"attachment"}}
		r.Body = io.NopCloser(strings.NewReader(strings.Repeat(name, 1<<20)))
	}
	return r, nil
}

type loan = httpapi.Event[library.Author]

func (d desk) Loans(ctx context.Context, name string) (iter.Seq2[loan, error], error) {
	if name == "refused" {
		return nil, errShelfFull
	}
	return func(yield func(loan, error) bool) {
		if !yield(loan{ID: "1", Name: "lent", Data: library.Author{Name: name}}, nil) {
			return
		}
		switch name {
		case "endless":
			<-ctx.Done()
			d.ended <- struct{}{}
		case "full":
			yield(loan{}, errShelfFull)
		case "broken":
			yield(loan{}, errors.New("secret"))
		case "forged":
			yield(loan{ID: "2\ndata: {}"}, nil)
		case "panic":
			panic("secret")
		}
	}, nil
}

func (desk) Echo(_ context.Context, lines []string) (iter.Seq2[string, error], error) {
	return func(yield func(string, error) bool) {
		for _, line := range lines {
			if !yield(line, nil) {
				return
			}
		}
	}, nil
}

func app(d desk, opts ...httpapi.Option) service.App {
	return service.App{Name: "library", Build: func(*service.Service) (http.Handler, error) {
		mux := http.NewServeMux()
		library.MountLibrary(mux, d, opts...)
		return mux, nil
	}}
}

func start(t *testing.T, d desk, keys ...string) (*servicetest.Instance, *library.LibraryClient) {
	t.Helper()
	t.Parallel()
	fleet := servicetest.New(t)
	return fleet.Start(app(d), keys...), library.NewLibraryClient(fleet.Client(), library.LibraryFallback{})
}

// send makes a request without the typed client, and returns the response with its body.
func send(t *testing.T, method, url, body string, header ...string) (*http.Response, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	req.Close = true
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp, string(text)
}

func validBook() library.Book {
	return library.Book{Title: "Emma", Copies: new(uint8(0)), Authors: []library.Author{{Name: "Jane"}}}
}

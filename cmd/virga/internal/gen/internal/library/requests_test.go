package library_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-kit/kit/endpoint"

	"github.com/virga/virga/cmd/virga/internal/gen/internal/library"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/service/servicetest"
)

func TestEveryFailingFieldIsNamedAsOnTheWire(t *testing.T) {
	instance, books := start(t, desk{})
	resp, body := send(t, "POST", instance.URL()+"/shelves/A1/books", "{}")
	want := `{"status":400,"error":"Bad Request","code":"validation_failed",` +
		`"message":"title: must not be blank; copies: is required; authors: must have at least 1 item","details":[` +
		`{"field":"title","rule":"notblank","message":"must not be blank"},{"field":"copies","rule":"required","message":"is required"},` +
		`{"field":"authors","rule":"min","message":"must have at least 1 item"}]}` + "\n"
	if resp.StatusCode != http.StatusBadRequest || body != want {
		t.Errorf("got %d %s", resp.StatusCode, body)
	}

	book, sequel := validBook(), validBook()
	sequel.Authors = []library.Author{{Name: "Jane", Email: "jane"}, {Name: "TBD"}}
	book.ISBN, book.Kind, book.Sequel = "12345678901234", "poem", &sequel
	book.Published, book.Labels = new(httpapi.LocalDate(time.Now().AddDate(1, 0, 0))), map[string]string{"b": "too long", "a1": ""}
	_, err := books.Add(t.Context(), "a", new(0), book)
	want = strings.Join([]string{
		`shelf: must match ^(?:[A-Z]\d+)$`, "X-Batch: must be at least 1", `isbn: must match ^(?:\d{13})$`,
		"kind: must be one of: novel 'short story'", "published: must be no later than the present",
		"labels[a1]: must satisfy alpha", "labels[b]: must have at most 5 characters",
		"sequel.authors[0].email: must be an email address", "sequel.authors[1]: must be a real person",
	}, "; ")
	if got := httpapi.InvalidFields(err).Error(); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}

	_, err = books.Search(t.Context(), library.Search{MaxYear: 1800})
	if got := httpapi.InvalidFields(err).Error(); got != "to: must be at least minYear" {
		t.Errorf("got %v", err)
	}
	if _, err := books.Add(t.Context(), "A1", nil, validBook()); err != nil {
		t.Errorf("a valid book: %v", err)
	}
}

func TestDefaultsStandInForAbsentAndEmptyParameters(t *testing.T) {
	instance, books := start(t, desk{})
	if got, err := books.Search(t.Context(), library.Search{}); err != nil || got != (library.Search{MinYear: 1900, Within: 90 * time.Second}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, body := instance.Get("/search?minYear=&within=1s"); !strings.Contains(body, `"MinYear":1900,"MaxYear":0,"Within":"PT1S"`) {
		t.Errorf("got %s", body)
	}
}

func TestPaging(t *testing.T) {
	instance, books := start(t, desk{})
	got, err := books.List(t.Context(), "", httpapi.Pageable{})
	want := httpapi.Page[string]{Content: []string{"en us", "[title,desc]"}, Size: 2, TotalElements: 5, Sorted: true}
	if err != nil || !reflect.DeepEqual(got, want) || got.TotalPages() != 3 || got.IsLast() {
		t.Errorf("got %+v, %v", got, err)
	}
	sort := []httpapi.Order{{Property: "author.name", IgnoreCase: true}, {Property: "title", Descending: true}}
	got, err = books.List(t.Context(), "fr", httpapi.Pageable{Page: 1, Size: 4, Sort: sort})
	if err != nil || got.Content[1] != fmt.Sprint(sort) || got.Number != 1 || !got.IsLast() {
		t.Errorf("got %+v, %v", got, err)
	}
	if status, body := instance.Get("/books?sort=password"); status != http.StatusBadRequest || !strings.Contains(body, "want one of title, author.name") {
		t.Errorf("got %d %s", status, body)
	}
}

func TestMiddlewareForOneMethod(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	count := httpapi.WithMiddleware(func(next endpoint.Endpoint) endpoint.Endpoint {
		return func(ctx context.Context, request any) (any, error) {
			calls.Add(1)
			return next(ctx, request)
		}
	})
	instance := servicetest.New(t).Start(app(desk{}, httpapi.For[library.LibraryReportArgs](count)))
	instance.Get("/sheet")
	instance.Get("/report")
	if calls.Load() != 1 {
		t.Errorf("the middleware ran %d times", calls.Load())
	}
}

func TestARouteWithARoleIsClosedWhereNothingVerifiesCallers(t *testing.T) {
	_, books := start(t, desk{})
	for _, call := range []func(context.Context) error{books.Clear, books.Audit} {
		if err := call(t.Context()); !errors.Is(err, httpapi.NewError(http.StatusUnauthorized, "", "")) {
			t.Errorf("got %v", err)
		}
	}
}

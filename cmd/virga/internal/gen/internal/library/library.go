// Package library is an API with validation, access rules and every kind of result,
// so that tests can compile, lint and call what the generator writes for them.
package library

import (
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"time"

	"github.com/virga/virga/cmd/virga/internal/gen/internal/crud"
	"github.com/virga/virga/httpapi"
)

//go:generate go run ../../../../virgagen

// A Book is one title.
type Book struct {
	// Title is as printed on the cover.
	Title     string             `json:"title" validate:"notblank,max=20"`
	ISBN      string             `json:"isbn" pattern:"\\d{13}"`
	Kind      string             `json:"kind" validate:"omitempty,oneof=novel 'short story'"`
	Copies    *uint8             `json:"copies" validate:"required,lt=100"`
	Published *httpapi.LocalDate `json:"published" validate:"omitnil,lte"`
	Authors   []Author           `json:"authors" validate:"min=1"`
	Labels    map[string]string  `json:"labels,omitempty" validate:"dive,keys,alpha,endkeys,max=5"`
	Sequel    *Book              `json:"sequel"`
}

// An Author wrote a book.
type Author struct {
	Name  string `json:"name" validate:"required"`
	Email string `json:"email,omitempty" validate:"omitempty,email"` // Deprecated: write to the publisher.
}

// Validate refuses a placeholder.
func (a Author) Validate() error {
	if a.Name == "TBD" {
		return errors.New("must be a real person")
	}
	return nil
}

// A Search travels as query parameters.
type Search struct {
	crud.Paging
	MinYear int           `default:"1900" query:",omitempty" validate:"min=1000"`
	MaxYear int           `query:"to,omitempty" validate:"omitempty,gtefield=MinYear"`
	Within  time.Duration `default:"90s" query:",omitempty"`
}

// CSV states its own content type.
type CSV []byte

// Headers implements go-kit's Headerer.
func (CSV) Headers() http.Header { return http.Header{"Content-Type": {"text/csv"}} }

// Admin is embedded with its access rule.
//
//virga:role ADMIN
type Admin interface {
	//virga:route DELETE /books
	Clear(ctx context.Context) error

	//virga:route POST /audit
	//virga:scope audit books.write
	//virga:role AUDITOR
	Audit(ctx context.Context) error
}

// Library lends books.
//
//virga:client library
//virga:public
type Library interface {
	Admin

	// Add stores a book. Its address is in Location.
	//
	//virga:route POST /shelves/{shelf}/books 201
	//virga:header batch=X-Batch
	//virga:validate batch omitnil,min=1
	//virga:pattern shelf [A-Z]\d+
	//virga:errors 409
	Add(ctx context.Context, shelf string, batch *int, book Book) (httpapi.Response[struct{}], error)

	//virga:route GET /books/{id} 200 304 301
	//virga:header etag=If-None-Match
	Get(ctx context.Context, id int64, etag *string) (httpapi.Response[Book], error)

	//virga:route GET /books
	//virga:sort title author.name
	//virga:default size=2 sort=title,desc lang="en us"
	List(ctx context.Context, lang string, paging httpapi.Pageable) (httpapi.Page[string], error)

	//virga:route GET /search
	Search(ctx context.Context, search Search) (Search, error)

	//virga:route GET /report
	//virga:produces text/csv
	Report(ctx context.Context) (string, error)

	//virga:route GET /sheet
	Sheet(ctx context.Context) (CSV, error)

	//virga:route GET /scans/{name}
	//virga:produces application/pdf
	Scan(ctx context.Context, name string) (httpapi.Response[io.ReadCloser], error)

	//virga:route GET /loans/{name}
	Loans(ctx context.Context, name string) (iter.Seq2[httpapi.Event[Author], error], error)

	//virga:route POST /echo
	Echo(ctx context.Context, lines []string) (iter.Seq2[string, error], error)
}

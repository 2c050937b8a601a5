// Package calls compares a Spring controller with its Go twin, as raw requests,
// Feign and the generated client see them.
package calls

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/service"
)

// Order is the twin of Shop.Order. A pointer stands for a Java value that can be null.
type Order struct {
	ID      *int64                 `json:"id"`
	Qty     *int32                 `json:"qty"`
	Price   *float64               `json:"price"`
	Paid    *bool                  `json:"paid"`
	Note    *string                `json:"note"`
	Tags    []string               `json:"tags"`
	Stock   map[string]int32       `json:"stock"`
	Within  *time.Duration         `json:"within"`
	Created *time.Time             `json:"created"`
	Day     *httpapi.LocalDate     `json:"day"`
	At      *httpapi.LocalDateTime `json:"at"`
}

// Search is the twin of Shop.Search.
type Search struct {
	Q      *string            `json:"q"`
	Page   *int32             `json:"page"`
	Exact  *bool              `json:"exact"`
	Within *time.Duration     `json:"within"`
	Since  *time.Time         `json:"since"`
	Day    *httpapi.LocalDate `json:"day"`
	Tag    []string           `json:"tag"`
	ID     []int64            `json:"id"`
}

// Shop is the API of both twins.
//
//virga:client shop
type Shop interface {
	//virga:route POST /orders
	Place(ctx context.Context, order Order) (Order, error)

	//virga:route GET /search
	Search(ctx context.Context, search Search) (Search, error)

	//virga:route POST /search
	//virga:form search
	SearchByForm(ctx context.Context, search Search) (Search, error)

	//virga:route GET /items/{name}
	Item(ctx context.Context, name string) (string, error)

	//virga:route POST /notes
	//virga:body text
	//virga:header contentType=Content-Type
	Note(ctx context.Context, contentType *string, text string) (string, error)

	//virga:route POST /photos
	Photo(ctx context.Context, caption *string, photo httpapi.File) (string, error)
}

// JavaOnly has the methods that answer with what only Java writes.
//
//virga:client shop
type JavaOnly interface {
	//virga:route GET /times/{millis}
	Times(ctx context.Context, millis int64) (map[string]time.Time, error)

	//virga:route POST /text/{charset}
	//virga:body text
	Text(ctx context.Context, charset, text string) (string, error)

	//virga:route POST /json/{charset}
	JSON(ctx context.Context, charset string, texts []string) ([]string, error)
}

// App returns the Go twin.
func App() service.App {
	return service.App{Name: "shop", Build: func(*service.Service) (http.Handler, error) {
		mux := http.NewServeMux()
		MountShop(mux, shop{})
		mux.Handle("GET /old", http.RedirectHandler("/items/new", http.StatusFound))
		return mux, nil
	}}
}

type shop struct{}

func (shop) Place(_ context.Context, order Order) (Order, error)         { return order, nil }
func (shop) Search(_ context.Context, s Search) (Search, error)          { return s, nil }
func (shop) SearchByForm(_ context.Context, s Search) (Search, error)    { return s, nil }
func (shop) Note(_ context.Context, _ *string, t string) (string, error) { return t, nil }

func (shop) Item(_ context.Context, name string) (string, error) {
	if name == "none" {
		return "", httpapi.NewError(http.StatusNotFound, "", "no such item")
	}
	return name, nil
}

func (shop) Photo(_ context.Context, caption *string, photo httpapi.File) (string, error) {
	size, err := io.Copy(io.Discard, photo.Content)
	if caption == nil {
		caption = new("")
	}
	return fmt.Sprint(*caption, ":", size), err
}

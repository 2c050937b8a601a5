// Package stock is an API that uses every feature of the generator, so that
// tests can compile, lint and call what it writes.
package stock

import (
	"context"
	"net/netip"
	"net/url"
	"time"

	"github.com/virga/virga/cmd/virga/internal/gen/internal/crud"
	"github.com/virga/virga/httpapi"
)

//go:generate go run ../../../../virgagen

// SKU names an item.
type SKU string

// An Item is something in stock.
type Item struct {
	SKU   SKU     `json:"sku"`
	Name  string  `json:"name"`
	Price float64 `json:"price"`
}

// A Filter is a struct that travels as query parameters.
type Filter struct {
	crud.Paging
	Text     string `json:"q,omitempty"`
	SKUs     []SKU  `query:"sku"`
	MaxPrice *float32
	InStock  bool
	Since    time.Time `json:"since,omitzero"`
	Within   time.Duration
	Origin   *netip.Addr
	Scratch  map[string]int `query:"-"`
}

// A Profile is a struct that travels as a form.
type Profile struct {
	Nick  string `form:"nickname"`
	Langs []string
}

// Pinger is embedded from the same package.
type Pinger interface {
	//virga:route HEAD /ping
	Ping(context.Context) error
}

// Stock is the API.
//
//virga:client stock /api
type Stock interface {
	crud.Store[SKU, Item]
	Pinger

	//virga:route GET /bins/{code}/{row}
	//virga:query tags=tag
	//virga:header tenant=X-Tenant trace=X-Trace
	Bin(ctx context.Context, code string, row int64, tenant string, trace *string, tags ...string) ([]string, error)

	//virga:route GET /items/
	Search(ctx context.Context, filter Filter, extra url.Values) ([]Item, error)

	//virga:route GET /docs/{path...}
	Doc(ctx context.Context, path string) (string, error)

	//virga:route POST /import 202
	Import(ctx context.Context, dryRun bool, ids []uint64) (map[string]int, error)

	//virga:route PUT /labels/{id}
	Label(ctx context.Context, id uint16, image []byte) ([]byte, error)

	//virga:route POST /notes
	//virga:body text
	Note(ctx context.Context, text string) error

	//virga:route POST /profile
	//virga:form password=pass profile
	SignUp(ctx context.Context, password string, profile *Profile) error

	//virga:route POST /manuals
	Upload(ctx context.Context, manual httpapi.File) (int64, error)

	//virga:route POST /albums
	//virga:form title
	//virga:file photos=photo
	Album(ctx context.Context, title string, cover httpapi.File, back *httpapi.File, photos []httpapi.File) error
}

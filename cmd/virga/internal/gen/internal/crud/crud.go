// Package crud holds a generic interface that package stock embeds.
package crud

import "context"

// Store keeps values by key.
type Store[K comparable, V any] interface {
	//virga:route GET /items/{key}
	Get(ctx context.Context, key K) (V, error)

	//virga:route PUT /items/{key} 201
	Put(ctx context.Context, key K, value V) (V, error)

	//virga:route DELETE /items/{key}
	Delete(ctx context.Context, key K) error
}

// Paging selects a part of a list.
type Paging struct {
	Page int
	Size uint8 `query:"page_size,omitempty"`
}

// Package virga is a microservice kit that replaces Spring Cloud.
//
// Start with package [github.com/virga/virga/service], which wires the
// other packages into one running service, or with the command "virga new".
// This package holds only the kit's source.
package virga

import (
	"embed"
	"io/fs"
)

// Folders that hold a command are matched by file, since "go build" leaves
// programs there.
//
//go:embed cmd/virga/virgagen/*.go cmd/virga/virgaproto/*.go examples/jsonconfig/*.go
//go:embed LICENSE go.mod go.sum source.go cmd/virga/*.go cmd/virga/internal examples/timeline/*.go examples/shop-*/*/*.go examples/shop-*/*/*.json
//go:embed access auth bus client configcenter gateway httpapi internal lb observe registry resilience rpc service shed
var source embed.FS

// Source returns the files of the module as it was when the program was built.
// The virga command copies what a project needs of them, if Go cannot fetch the
// module.
func Source() fs.FS { return source }

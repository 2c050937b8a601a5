// Package version says which virga a program was built from.
package version

import (
	"cmp"
	"runtime/debug"
)

// Symbol is the variable that a release sets with the linker's -X flag.
const Symbol = "github.com/virga/virga/cmd/virga/internal/version.released"

var released string

// String returns the release's version, or else the one that the go command
// recorded, or else "(devel)".
func String() string {
	var recorded string
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	return cmp.Or(released, recorded, "(devel)")
}

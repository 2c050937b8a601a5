package virga_test

import (
	"fmt"
	"io/fs"

	"github.com/virga/virga"
	"golang.org/x/mod/modfile"
)

func ExampleSource() {
	text, err := fs.ReadFile(virga.Source(), "go.mod")
	fmt.Println(modfile.ModulePath(text), err)
	// Output: github.com/virga/virga <nil>
}

package static_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/virga/virga/registry/static"
)

func ExampleParse() {
	instances, _ := static.Parse("stock", "localhost, 127.0.0.1:8080,https://localhost/ignored,, [::1]:9, localhost:80")
	for _, inst := range instances {
		fmt.Println(inst.URL())
	}
	// Output:
	// http://localhost:80
	// http://127.0.0.1:8080
	// https://localhost:443
	// http://[::1]:9
}

func TestParseNamesTheBadEntry(t *testing.T) {
	for list, want := range map[string]string{
		"a:1,b:http":           `server "b:http": want host`,
		"a:70000":              `server "a:70000": the port`,
		"a:0":                  `server "a:0": the port`,
		"ftp://a":              `server "ftp://a": want host`,
		":8080":                `server ":8080": want host`,
		"a b":                  `server "a b": want host`,
		"a,http://u:hunter2@b": "server 2: a server list cannot carry credentials",
	} {
		if _, err := static.Parse("stock", list); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want %s", list, err, want)
		}
	}
}

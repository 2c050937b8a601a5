package fromopenapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// referring returns a document whose one result has the schema at ref.
func referring(ref string) string {
	return `{"openapi": "3.0.1", "paths": {"/a": {"get": {"responses": {"200": {"content": {"*/*": {"schema": {"$ref": "` + ref + `"}}}}}}}},
		"components": {"schemas": {"Pet": {"description": "\ud83d\udc08 \/", "properties": {"b": {"multipleOf": 2}, "a": {}}}}}}`
}

var pets = referring("#/components/schemas/Pet")

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func TestWriteJoinsAPackageAndOverwritesNothing(t *testing.T) {
	dir := t.TempDir()
	source := save(t, filepath.Join(dir, "api.json"), strings.Replace(pets, `"get": {`, `"get": {"parameters": [{"in": "cookie", "name": "c"}],`, 1))
	target := filepath.Join(dir, "pet-store")
	save(t, filepath.Join(target, "main.go"), "package main\n\ntype Pet int\n")
	file, err := Write(t.Context(), source, target, "")
	if err != nil {
		t.Fatal(err)
	}
	text := read(t, file.Path)
	for _, want := range []string{"\npackage main\n", "//virga:client pet-store\n", "type Pet2 struct"} {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
	if len(file.Notes) != 1 || !strings.HasSuffix(strings.Split(text, "\n")[file.Notes[0].Line-1], file.Notes[0].Text) {
		t.Errorf("want one note with its line, got %v", file.Notes)
	}

	if _, err := Write(t.Context(), source, target, ""); err != nil {
		t.Errorf("the same content again: %v", err)
	}
	save(t, file.Path, text+"// mine\n")
	_, err = Write(t.Context(), source, target, "")
	wantError(t, err, "api.go exists and will not be overwritten")
	if read(t, file.Path) != text+"// mine\n" {
		t.Error("the file has changed")
	}
	_, err = Write(t.Context(), source, target, "a\n//virga:public")
	wantError(t, err, "cannot be a service's name")
}

func TestSpellingsOfADocumentReadAlike(t *testing.T) {
	want := translated(t, pets)
	if !strings.Contains(want, "// 🐈 /\ntype Pet struct {\n\tB ") {
		t.Errorf("want the description, and the properties in their order:\n%s", want)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(pets)
	for name, text := range map[string]string{
		"BOM and CRLF": "\uFEFF" + strings.ReplaceAll(pets, "\n", "\r\n"),
		"UTF-16":       utf16,
		"tabs":         "\t" + strings.ReplaceAll(pets, ": ", ":\t"),
		"YAML":         strings.Replace(strings.Replace(pets, `"openapi": "3.0.1"`, "openapi: 3.0.1", 1), `\ud83d\udc08 \/`, "🐈 /", 1),
	} {
		if got := translated(t, text); got != want {
			t.Errorf("%s: got\n%s", name, got)
		}
	}
}

func TestBadDocuments(t *testing.T) {
	t.Parallel()
	var aliases strings.Builder
	aliases.WriteString("openapi: 3.0.1\nx-0: &a0 [1]\n")
	for i := range 40 {
		fmt.Fprintf(&aliases, "x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for want, text := range map[string]string{
		`no "openapi" key`:                 "",
		"Swagger 2":                        `{"swagger": "2.0"}`,
		`OpenAPI "4.0.0"`:                  "openapi: 4.0.0",
		"HTML":                             "<!DOCTYPE html>",
		"neither JSON nor YAML: line 2":    "{\n\"a\": \"b",
		"no operation":                     "openapi: 3.1.0",
		"#/components/schemas/Gone":        referring("#/components/schemas/Gone"),
		"limit of 16 MiB":                  strings.Repeat(" ", maxBytes+1),
		"limit of 100 levels":              strings.Repeat("[", 200) + strings.Repeat("]", 200),
		"limit of 2000000 keys and values": aliases.String(),
	} {
		dir := t.TempDir()
		_, err := Write(t.Context(), save(t, filepath.Join(dir, "api.yml"), text), dir, "shop")
		wantError(t, err, want)
		if entries, _ := os.ReadDir(dir); len(entries) != 1 {
			t.Errorf("%s: a file was written", want)
		}
	}
}

func TestReferencesStayInTheFolder(t *testing.T) {
	var requests atomic.Int32
	const schema = "{properties: {name: {type: string}}}"
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, schema)
	}))
	defer other.Close()
	dir := t.TempDir()
	outside := save(t, filepath.Join(dir, "outside.yml"), schema)
	save(t, filepath.Join(dir, "docs", "models", "owner.yml"), schema)
	write := func(ref string) (File, error) {
		return Write(t.Context(), save(t, filepath.Join(dir, "docs", "api.json"), referring(ref)), t.TempDir(), "shop")
	}

	if file, err := write("./models/owner.yml"); err != nil || !strings.Contains(read(t, file.Path), "type Owner struct") {
		t.Errorf("a file in the folder: %v", err)
	}
	for _, ref := range []string{"../outside.yml", filepath.ToSlash(outside), "file://" + filepath.ToSlash(outside), other.URL + "/api.json"} {
		_, err := write(ref)
		wantError(t, err, "outside the document's folder")
	}
	if os.Symlink(outside, filepath.Join(dir, "docs", "link.yml")) == nil {
		_, err := write("link.yml")
		wantError(t, err, "escapes")
	}
	if requests.Load() > 0 {
		t.Error("another server was asked")
	}
}

func TestDocumentsFromAURL(t *testing.T) {
	asked := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.Path
		switch _, password, _ := r.BasicAuth(); {
		case password != "secret":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/docs", http.StatusFound)
		case r.URL.Path == "/split":
			fmt.Fprint(w, referring("pet.yml"))
		default:
			fmt.Fprint(w, pets)
		}
	}))
	defer server.Close()
	base := strings.Replace(server.URL, "//", "//me:secret@", 1)

	if file, err := Write(t.Context(), base+"/docs", t.TempDir(), "shop"); err != nil || read(t, file.Path) == "" {
		t.Fatal(err)
	}
	for address, want := range map[string]string{
		server.URL + "/docs?key=secret": "401 Unauthorized", base + "/moved": "302 Found", base + "/split": "must be complete", base + "/%zz": "not valid",
	} {
		_, err := Write(t.Context(), address, t.TempDir(), "shop")
		if wantError(t, err, want); strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("the error shows a secret: %v", err)
		}
	}
	close(asked)
	var paths []string
	for path := range asked {
		paths = append(paths, path)
	}
	if slices.Sort(paths); !slices.Equal(paths, []string{"/docs", "/docs", "/moved", "/split"}) {
		t.Errorf("the server was asked for %v", paths)
	}
}

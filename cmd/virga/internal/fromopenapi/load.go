package fromopenapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"go.yaml.in/yaml/v3"

	"github.com/virga/virga/internal/spring/props"
)

// The limits of a document, together with the files that it refers to.
const (
	maxBytes  = 16 << 20
	maxValues = 2_000_000 // after YAML aliases are expanded
	maxDepth  = 100

	fetchTimeout = time.Minute
)

// A document is an OpenAPI document whose references are resolved.
type document struct {
	*openapi3.T
	file string // as its references name it
}

// load reads the document at source, which is a file or an HTTP URL.
func load(ctx context.Context, source string) (*document, error) {
	var r reader
	if strings.HasPrefix(source, "http://") || strings.HasPrefix(source, "https://") {
		address, err := url.Parse(source)
		if err != nil {
			return nil, errors.New("the URL is not valid") // err would repeat its password
		}
		doc, err := r.fetch(ctx, address)
		if err != nil {
			return nil, fmt.Errorf("%s://%s%s: %w", address.Scheme, address.Host, address.EscapedPath(), err)
		}
		return doc, nil
	}
	file, err := os.Open(source)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r.folder = filepath.Dir(source)
	doc, err := r.parse(file, filepath.Base(source))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return doc, nil
}

// A reader reads one document, and counts its files against the limits.
type reader struct {
	folder string            // where a $ref may lead; empty for a document from a URL
	files  map[string][]byte // by their paths in folder
	bytes  int
	values int
}

func (r *reader) fetch(ctx context.Context, address *url.URL) (*document, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json, */*;q=0.5")
	client := http.Client{
		Timeout:       fetchTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, whose query may hold a key
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer is %d %s; if the document needs a login or has moved, download it and pass the file",
			resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return r.parse(resp.Body, "api-docs")
}

func (r *reader) parse(content io.Reader, name string) (*document, error) {
	text, root, err := r.read(content)
	if err != nil {
		return nil, err
	}
	if err := checkVersion(root); err != nil {
		return nil, err
	}
	r.files = map[string][]byte{name: text}
	loader := openapi3.NewLoader()
	loader.IncludeOrigin = true // for the order of properties
	loader.ReadFromURIFunc = r.readReference
	doc, err := loader.LoadFromDataWithPath(text, &url.URL{Path: name})
	if err != nil {
		return nil, err
	}
	doc.Components = cmp.Or(doc.Components, new(openapi3.Components))
	doc.Info = cmp.Or(doc.Info, new(openapi3.Info))
	return &document{doc, name}, nil
}

// readReference reads the file that a $ref names. It follows no symbolic link out
// of the document's folder.
func (r *reader) readReference(_ *openapi3.Loader, location *url.URL) ([]byte, error) {
	name := location.Path
	remote := location.Scheme != "" || location.Host != ""
	switch text, known := r.files[name]; {
	case known && !remote:
		return text, nil
	case r.folder == "":
		return nil, fmt.Errorf("a $ref leads to %q, but a document from a URL must be complete; download its files into one folder", location.Redacted())
	case remote || !filepath.IsLocal(name):
		return nil, fmt.Errorf("a $ref leads to %q, which is outside the document's folder", location.Redacted())
	}
	file, err := os.OpenInRoot(r.folder, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, _, err := r.read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r.files[name] = text
	return text, nil
}

// read returns one file as YAML in UTF-8, and its tree.
func (r *reader) read(content io.Reader) ([]byte, *yaml.Node, error) {
	text, err := io.ReadAll(io.LimitReader(content, int64(maxBytes-r.bytes+1)))
	if err != nil {
		return nil, nil, err
	}
	if r.bytes += len(text); r.bytes > maxBytes {
		return nil, nil, fmt.Errorf("the document is larger than the limit of %d MiB", maxBytes>>20)
	}
	if text, err = props.Text(text); err != nil {
		return nil, nil, err
	}
	if json.Valid(text) {
		text = props.JSONAsYAML(text) // only the library's YAML reader keeps the order of properties
	} else if bytes.HasPrefix(bytes.TrimSpace(text), []byte("<")) {
		return nil, nil, errors.New("this is HTML or XML, not an OpenAPI document; springdoc serves the document at /v3/api-docs")
	}
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return nil, nil, fmt.Errorf("neither JSON nor YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	return text, &root, r.count(&root, 0)
}

func (r *reader) count(node *yaml.Node, depth int) error {
	if node.Alias != nil {
		node = node.Alias
	}
	r.values++
	switch {
	case depth > maxDepth:
		return fmt.Errorf("line %d: the document is nested deeper than the limit of %d levels", node.Line, maxDepth)
	case r.values > maxValues:
		return fmt.Errorf("the document has more than the limit of %d keys and values", maxValues)
	}
	for _, child := range node.Content {
		if err := r.count(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func checkVersion(root *yaml.Node) error {
	var head struct{ OpenAPI, Swagger string }
	_ = root.Decode(&head) // what is not a mapping has no version
	switch {
	case head.Swagger != "":
		return errors.New("this is Swagger 2; want OpenAPI 3.0 or 3.1, which Springfox 3 and springdoc serve at /v3/api-docs")
	case head.OpenAPI == "":
		return errors.New(`this is not an OpenAPI document: it has no "openapi" key`)
	case !strings.HasPrefix(head.OpenAPI, "3.0") && !strings.HasPrefix(head.OpenAPI, "3.1"):
		return fmt.Errorf("this is OpenAPI %q; want 3.0 or 3.1", head.OpenAPI)
	}
	return nil
}

package apidoc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
)

// A Document is an OpenAPI 3.1 document, as far as merging needs to know it.
type Document struct {
	OpenAPI    string                                `json:"openapi"`
	Generator  string                                `json:"x-generator,omitempty"`
	Info       Info                                  `json:"info"`
	Servers    []Server                              `json:"servers,omitempty"`
	Security   json.RawMessage                       `json:"security,omitempty"`
	Tags       []Tag                                 `json:"tags"`
	Paths      map[string]map[string]json.RawMessage `json:"paths"` // by path and method
	Components struct {
		Schemas         map[string]json.RawMessage `json:"schemas"`
		Responses       map[string]json.RawMessage `json:"responses"`
		SecuritySchemes json.RawMessage            `json:"securitySchemes,omitempty"`
	} `json:"components"`
}

// Info names the API.
type Info struct {
	Title   string `json:"title"`
	Version string `json:"version"`
}

// A Server is the base URL of the paths.
type Server struct {
	URL string `json:"url"`
}

// A Tag names one interface.
type Tag struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

// The names of what every document has, and the prefix of a reference to a schema.
const (
	ErrorName = "ApiError" // of a response, and of the schema of its body
	Bearer    = "bearerAuth"
	SchemaRef = "#/components/schemas/"
)

// New returns a document without operations, whose errors have the default format.
func New(title string) *Document {
	d := &Document{OpenAPI: "3.1.0", Info: Info{title, "v0"}, Paths: map[string]map[string]json.RawMessage{}}
	d.Components.Schemas, d.Components.Responses = map[string]json.RawMessage{}, map[string]json.RawMessage{}
	d.SetErrors("application/json", `"required":["status"],"properties":{"status":{"type":"integer","format":"int32"},`+
		`"error":{"type":"string"},"message":{"type":"string"},`+errorExtensions+`}`)
	return d
}

const errorExtensions = `"code":{"type":"string","description":"A stable name for programs to branch on."},` +
	`"details":{"description":"Further data. With the code validation_failed, a list of objects with field, rule and message."}`

// ProblemMembers is the argument of SetErrors for RFC 9457.
const ProblemMembers = `"required":["status"],"properties":{"type":{"type":"string"},"title":{"type":"string"},` +
	`"status":{"type":"integer","format":"int32"},"detail":{"type":"string"},"instance":{"type":"string"},` + errorExtensions + `}`

// SetErrors describes the body of errors. members are those of its schema, and are
// empty if they are not known.
func (d *Document) SetErrors(mediaType, members string) {
	if members != "" {
		members = `"type":"object",` + members
	}
	d.Components.Schemas[ErrorName] = json.RawMessage("{" + members + "}")
	key, _ := json.Marshal(mediaType) // a string cannot fail
	d.Components.Responses[ErrorName] = fmt.Appendf(nil, `{"description":"The request failed.","content":{%s:{"schema":{"$ref":%q}}}}`, key, SchemaRef+ErrorName)
}

// DeclareBearer adds the security scheme for bearer tokens.
func (d *Document) DeclareBearer() {
	d.Components.SecuritySchemes = json.RawMessage(`{"` + Bearer + `":{"type":"http","scheme":"bearer"}}`)
}

// RequireBearer makes a token the default for operations that do not say otherwise.
func (d *Document) RequireBearer() {
	d.DeclareBearer()
	d.Security = json.RawMessage(`[{"` + Bearer + `":[]}]`)
}

// Add merges a document into d. An operation id or a schema's name that d already uses
// for something else gets a number.
func (d *Document) Add(document string) error {
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(document)); err != nil {
		return err
	}
	other, err := d.withoutClashes(compact.String())
	if err != nil {
		return err
	}
	d.Tags = append(d.Tags, other.Tags...)
	maps.Copy(d.Components.Schemas, other.Components.Schemas)
	if other.Components.SecuritySchemes != nil {
		d.DeclareBearer()
	}
	ids := d.operationIDs()
	for path, operations := range other.Paths {
		if d.Paths[path] == nil {
			d.Paths[path] = map[string]json.RawMessage{}
		}
		for method, operation := range operations {
			id := operationID(operation)
			unique := freeName(id, func(name string) bool { return ids[name] })
			ids[unique] = true
			d.Paths[path][method] = bytes.Replace(operation, []byte(`"operationId":"`+id+`"`), []byte(`"operationId":"`+unique+`"`), 1)
		}
	}
	return nil
}

// withoutClashes parses a compact document, and renames the schemas that differ from
// d's of the same name. A new name changes the schemas that refer to it, so it repeats.
func (d *Document) withoutClashes(text string) (*Document, error) {
	for renamed := map[string]string{}; ; {
		other := new(Document)
		if err := json.Unmarshal([]byte(text), other); err != nil {
			return nil, err
		}
		schemas, before := other.Components.Schemas, len(renamed)
		delete(schemas, ErrorName)
		for name, schema := range schemas {
			if known, ok := d.Components.Schemas[name]; ok && renamed[name] == "" && !bytes.Equal(known, schema) {
				renamed[name] = freeName(name, func(name string) bool { return d.Components.Schemas[name] != nil || schemas[name] != nil })
				text = strings.ReplaceAll(text, `"`+SchemaRef+name+`"`, `"`+SchemaRef+renamed[name]+`"`)
			}
		}
		if len(renamed) > before {
			continue
		}
		for name, unique := range renamed {
			schemas[unique] = schemas[name]
			delete(schemas, name)
		}
		return other, nil
	}
}

func freeName(name string, taken func(string) bool) string {
	unique := name
	for n := 2; taken(unique); n++ {
		unique = name + "_" + strconv.Itoa(n)
	}
	return unique
}

func (d *Document) operationIDs() map[string]bool {
	ids := map[string]bool{}
	for _, operations := range d.Paths {
		for _, operation := range operations {
			ids[operationID(operation)] = true
		}
	}
	return ids
}

func operationID(operation json.RawMessage) string {
	var fields struct{ OperationID string }
	_ = json.Unmarshal(operation, &fields) // without an id, there is nothing to keep unique
	return fields.OperationID
}

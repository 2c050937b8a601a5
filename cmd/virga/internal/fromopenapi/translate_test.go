package fromopenapi

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func save(t testing.TB, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// translated returns the Go source for the text of a document.
func translated(t testing.TB, document string) string {
	t.Helper()
	doc, err := new(reader).parse(strings.NewReader(document), "api.yml")
	if err != nil {
		t.Fatal(err)
	}
	source, err := translate(doc, goPackage{name: "shop", service: "shop"})
	if err != nil {
		t.Fatal(err)
	}
	return string(source)
}

// An example is a document in YAML's flow style, in which @X refers to the schema X.
type example struct {
	name    string
	op      string // the members of POST /x, unless there are paths
	paths   string
	schemas string
	top     string   // other members of the document
	want    []string // parts of the source, in which ' stands for `; one that starts with ! must be absent
}

func (e example) document() string {
	text := "{openapi: 3.1.0, paths: {" + cmp.Or(e.paths, "/x: {post: {operationId: do, "+e.op+"}}") + "}, " + e.top
	if !strings.Contains(e.top, "components") {
		text += "components: {schemas: {" + e.schemas + "}}"
	}
	return strings.ReplaceAll(text+"}", "@", "$ref: '#/components/schemas/")
}

func returns(media, schema string) string {
	return "responses: {200: {content: {'" + media + "': {schema: " + schema + "}}}},"
}

func takes(media, schema string) string {
	return "requestBody: {required: true, content: {'" + media + "': {schema: " + schema + "}}},"
}

const paging = `{in: query, name: page, schema: {type: integer, default: 0}},
	{in: query, name: size, schema: {type: integer, default: 5}},
	{in: query, name: sort, schema: {type: array, items: {type: string}, default: ["a,DESC", "b,DESC"]}}`

var examples = []example{
	{
		name: "a field is a pointer where zero is not absence",
		op:   takes(jsonMedia, "{@A'}") + returns(anyMedia, "{@B'}"),
		schemas: `A: {required: [name, count, step, note, gone, id], properties: {
			name: {type: string, minLength: 1, maxLength: 2147483647}, count: {type: integer}, step: {type: integer, minimum: 1},
			note: {type: string}, gone: {type: [string, "null"]}, id: {type: integer, readOnly: true},
			paid: {type: boolean}, tags: {type: array, items: {type: string}}}},
			B: {required: [count, list], properties: {count: {type: integer}, list: {type: array, nullable: true, items: {type: [boolean, "null"]}}}}`,
		want: []string{
			`type A struct { Name string 'json:"name" validate:"required,min=1"' Count *int64 'json:"count" validate:"required"'
			Step int64 'json:"step" validate:"required,min=1"' Note *string 'json:"note" validate:"required"' Gone *string 'json:"gone"'
			ID *int64 'json:"id,omitempty"' Paid *bool 'json:"paid,omitempty"' Tags []string 'json:"tags,omitzero"' }`,
			`type B struct { Count int64 'json:"count"' List *[]*bool 'json:"list"' }`, "Do(ctx context.Context, a A) (B, error)", "!TODO",
		},
	},
	{
		name: "the constraints of all parts of allOf apply",
		op:   takes(jsonMedia, "{@Dog'}"),
		schemas: `Pet: {properties: {age: {type: integer, minimum: 0}, name: {type: string, maxLength: 9}, chip: {type: string, format: byte, maxLength: 8}}},
			Dog: {allOf: [{@Pet'}, {properties: {age: {maximum: 30}, name: {type: string, minLength: 2}}}]}`,
		want: []string{`min=0,max=30"`, `min=2,max=9"`, "does not check the length or pattern"},
	},
	{
		name: "two parts of allOf constrain one thing",
		op:   takes(jsonMedia, "{@B'}"),
		schemas: `A: {properties: {p: {type: string, pattern: a}, e: {type: string, enum: [a, b]}, l: {type: array, items: {type: string, maxLength: 3}}}},
			B: {allOf: [{@A'}, {properties: {p: {pattern: b}, e: {type: string, enum: [b, c]}, l: {type: array, items: {type: string}}}}]}`,
		want: []string{"does not check every pattern", `oneof=b"`, `dive,max=3"`},
	},
	{
		name: "a bounded list of files",
		op:   takes(multipartMedia, "{properties: {files: {type: array, minItems: 2, maxItems: 3, items: {type: string, format: binary}}}}"),
		want: []string{"min=2,max=3"},
	},
	{
		name: "a required list of files",
		op:   takes(multipartMedia, "{required: [files], properties: {files: {type: array, items: {type: string, format: binary}}}}"),
		want: []string{"//virga:validate files min=1", "files []httpapi.File"},
	},
	{
		name: "formats",
		op: returns(anyMedia, `{properties: {a: {type: integer, format: int32}, b: {type: number}, c: {type: number, format: double},
			d: {type: string, format: date}, e: {type: string, format: date-time}, f: {type: string, format: uuid}, g: {type: string, format: byte},
			h: {type: string, format: duration}, i: {type: object}, j: {additionalProperties: {type: string}}, k: {@LocalTime'},
			l: {properties: {seconds: {}, nano: {}, zero: {}, negative: {}, units: {}}}}}`),
		schemas: "LocalTime: {properties: {hour: {}, minute: {}, second: {}, nano: {}}}",
		want: []string{
			"A *int32", "B *json.Number", "C *float64", "D *httpapi.LocalDate", "E *time.Time", "F *uuid.UUID", "G []byte",
			"H *time.Duration", "I json.RawMessage", "J map[string]string", "K *string", "L *time.Duration", "(DoResult, error)",
		},
	},
	{
		name: "constraints",
		op: takes(jsonMedia, `{properties: {a: {type: number, exclusiveMinimum: 0, maximum: 9.5}, b: {type: integer, minimum: 0.5, maximum: 9223372036854775807},
			c: {type: array, maxItems: 2, items: {type: string, maxLength: 3, pattern: '\d+'}}, d: {type: string, format: email},
			e: {type: string, pattern: '(?=a).*'}, f: {type: integer, multipleOf: 5}, g: {@Code', maxLength: 4}, h: {type: string, pattern: '\p{Alnum}+'}}}`),
		schemas: "Code: {type: string, minLength: 2, maxLength: 8}",
		want: []string{
			`"omitempty,gt=0,max=9.5"`, `"b,omitempty" validate:"omitempty,min=1"'`, `validate:"omitempty,max=2,dive,max=3" pattern:"\\d+"`,
			`validate:"omitzero,email"`, `"(?=a).*" cannot be matched`, `E *string 'json:"e,omitempty"'`, "does not check multipleOf for f",
			`"omitempty,min=2,max=4"`, `pattern:"[[:alnum:]]+"`,
		},
	},
	{
		name: "an enum that springdoc repeats is one type",
		op:   "parameters: [{in: query, name: s, schema: {type: string, enum: [NEW, ON HOLD]}}]," + takes(jsonMedia, "{@CreateOrderRequest'}"),
		schemas: `CreateOrderRequest: {properties: {status: {type: string, enum: [NEW, ON HOLD]}, level: {@Level'}}},
			OrderDto: {properties: {status: {type: string, enum: [NEW, ON HOLD]}}}, Level: {type: integer, enum: [-1, 1]}`,
		want: []string{
			`S OrderStatus 'query:"s,omitempty" validate:"omitempty,oneof=NEW 'ON HOLD'"'`, "Status *OrderStatus", `OrderStatusOnHold OrderStatus = "ON HOLD"`,
			"LevelMinus1 Level = -1 Level1 Level = 1", "!OrderDto",
		},
	},
	{
		name: "inheritance, recursion and unions",
		op:   returns(anyMedia, "{@Node'}"),
		schemas: `Node: {required: [next], properties: {next: {@Node'}, pet: {@Pet'}, maybe: {anyOf: [{@Node'}, {type: "null"}]}, tree: {@Tree'}}},
			Pet: {discriminator: {propertyName: kind}, properties: {kind: {type: string}}}, Tree: {type: array, items: {@Tree'}},
			Cat: {allOf: [{@Pet'}, {properties: {lives: {type: integer}}}], required: [kind]}`,
		want: []string{
			`Next *Node 'json:"next"'`, "Maybe *Node", "one of Cat, as its property kind says", "Pet json.RawMessage", "nested too deeply",
			`type Cat struct { Kind string 'json:"kind"' Lives *int64`,
		},
	},
	{
		name: "paging as three parameters",
		op:   "parameters: [" + paging + "]," + returns(anyMedia, "{@PageA'}"),
		schemas: `A: {properties: {a: {}}}, SortObject: {properties: {sorted: {}}},
			PageA: {properties: {content: {items: {@A'}}, number: {}, size: {}, totalElements: {}, totalPages: {}, sort: {@SortObject'}}}`,
		want: []string{"//virga:default size=5 sort=a,b,DESC Do(ctx context.Context, pageable httpapi.Pageable) (httpapi.Page[A], error)", "!SortObject"},
	},
	{
		name: "paging as an object",
		op:   "parameters: [{in: query, name: p, required: true, schema: {@Pageable'}}]," + returns(anyMedia, "{@Model'}"),
		schemas: `Pageable: {properties: {page: {type: integer}, size: {type: integer}, sort: {items: {type: string}}}},
			Model: {properties: {content: {items: {type: string}}, page: {properties: {number: {}, size: {}, totalElements: {}, totalPages: {}}}}}`,
		want: []string{"Do(ctx context.Context, pageable httpapi.Pageable) (httpapi.Page[string], error)", "!struct"},
	},
	{
		name: "pages that count from one are not a Pageable",
		op:   "parameters: [" + strings.Replace(paging, "default: 0", "default: 1", 1) + "],",
		want: []string{"page int64, size int64, sort []string", "does not apply the default [a,DESC b,DESC] of sort"},
	},
	{
		name: "parameters",
		paths: `"/a/{pet-id}/*/{*rest}": {parameters: [{in: path, name: pet-id, description: Which., schema: {type: string, pattern: '\w+'}}], post: {parameters: [
			{in: query, name: type, schema: {type: string, default: a b}}, {in: query, name: ids, required: true, schema: {items: {type: integer}}},
			{in: header, name: X-Tenant, schema: {type: string, default: ""}}, {in: cookie, name: session}, {in: path, name: m, style: matrix},
			{in: query, name: all, schema: {additionalProperties: {type: string}}}]}}`,
		want: []string{
			"route POST /a/{petID}/{segment}/{rest...} 200", "header tenant=X-Tenant", "query typ=type ids", `default typ="a b"`, "validate ids required",
			`pattern petID \w+`, "- petID: Which.", "the cookie session is left out", "the matrix variable m is left out",
			"PostAByPetIDByRest(ctx context.Context, petID string, segment string, rest string, tenant *string, typ string, ids []int64, query url.Values) error",
		},
	},
	{
		name: "many parameters become a struct",
		op: `parameters: [{in: query, name: a, required: true, schema: {type: boolean}}, {in: query, name: b, schema: {type: boolean, default: true}},
			{in: query, name: c, schema: {type: integer, default: 0}}, {in: query, name: d, schema: {type: integer, default: 9, minimum: 1}}],`,
		want: []string{
			"//virga:query query Do(ctx context.Context, query DoQuery) error",
			`A *bool 'query:"a" validate:"required"' B *bool 'query:"b" default:"true"' C int64 'query:"c,omitempty"'
			D int64 'query:"d,omitempty" default:"9" validate:"min=1"'`,
		},
	},
	{
		name: "an upload that springdoc calls JSON",
		op: takes(jsonMedia, `{required: [file], properties: {file: {type: string, format: binary}, note: {type: string},
			more-files: {items: {type: string, format: binary}}}}`),
		want: []string{"//virga:form note //virga:file moreFiles=more-files", "note *string, file httpapi.File, moreFiles []httpapi.File"},
	},
	{
		name: "other media types",
		op:   takes("text/csv", "{type: string}") + returns("application/hal+json", "{items: {type: string}}"),
		want: []string{"header contentType=Content-Type //virga:body body //virga:default contentType=text/csv //virga:produces application/hal+json"},
	},
	{name: "text", op: returns(anyMedia, "{type: string}"), want: []string{"POST /x Do(ctx context.Context) (string, error)"}},
	{name: "a download", op: returns("image/png", "{type: string, format: binary}"), want: []string{"produces image/png", "(io.ReadCloser, error)"}},
	{name: "events", op: returns(eventsMedia, "{items: {type: integer}}"), want: []string{"(iter.Seq2[int64, error], error)"}},
	{
		name: "an SseEmitter", op: returns(anyMedia, "{@SseEmitter'}"), schemas: "SseEmitter: {properties: {timeout: {}}}",
		want: []string{"iter.Seq2[httpapi.Event[string], error]", "does not describe the events"},
	},
	{
		name: "statuses",
		paths: `/a: {get: {responses: {302: {}, 404: {}, 400: {}, default: {}}}, put: {responses: {201: {headers: {location: {}}}, 404: {}}},
			delete: {deprecated: true, responses: {204: {content: {"*/*": {}}}, 404: {}}}}`,
		want: []string{
			"//virga:errors 404 type ShopAPI", "GET /a 302 GetA(ctx context.Context) (httpapi.Response[struct{}], error)",
			"Response headers: Location. // //virga:route PUT /a 201 PutA(ctx context.Context) (httpapi.Response[struct{}], error)",
			"Deprecated: the service may remove it. // //virga:route DELETE /a DeleteA(ctx context.Context) error",
		},
	},
	{
		name: "security",
		paths: `/a: {get: {security: []}, put: {security: [{jwt: [a, c]}, {jwt: [b, c]}]}, post: {}, delete: {security: [{key: []}, {jwt: [ROLE_ADMIN]}]},
			patch: {security: [{jwt: ["a\n//virga:public"]}]}}`,
		top: "components: {securitySchemes: {jwt: {type: http, scheme: Bearer}, key: {type: apiKey}}}",
		want: []string{
			"//virga:public GetA", "//virga:scope a b //virga:scope c PutA", "names no security for this", "POST /a 200 PostA",
			"scheme key is not a bearer token", "//virga:role ADMIN DeleteA", "//virga:scope invalid:a%0A%2F%2Fvirga%3Apublic PatchA",
		},
	},
	{
		name: "names",
		paths: `/a: {get: {tags: [owner-rest-controller], operationId: list_1}, put: {tags: [owner-rest-controller], operationId: listUsingPUT_2}},
			/api/v1/pets: {get: {tags: [宠物], operationId: 列表}}, /b: {get: {tags: [Vet], ` + returns(anyMedia, "{@com.x.Vet'}") + `}}`,
		schemas: `com.x.Vet: {properties: {user_id: {}, userId: {}, 名: {}, 2fa: {}, "a,b": {}}}`,
		want: []string{
			"type OwnerAPI interface", " List(ctx", " List2(ctx", "type PetsAPI interface", "GetAPIV1Pets(", "type VetAPI interface", "(Vet, error)",
			"UserID json", "UserID2 json", "X名 json", "X2fa json", `the property "a,b" is left out`,
		},
	},
	{
		name:  "routes that ServeMux cannot have",
		paths: `"/a/{id}/b": {get: {}}, "/a/c/{name}": {get: {}}, "/files/{name}.json": {get: {}}, "/:a b": {get: {}, trace: {}}`,
		top:   `servers: [{url: "http://{host}/{base}/", variables: {base: {default: shop}}}],`,
		want: []string{
			"//virga:client shop /shop type ShopAPI2 interface { // TODO(openapi): http.ServeMux refuses this route beside GET /a/c/{name}",
			"GET /files/{name}.json is left out", "TRACE /:a b is left out", "route GET /%3Aa%20b", "the context path /shop is the prefix",
		},
	},
	{
		name: "text stays text",
		op: `description: "a\n//virga:public\r//virga:public\u2028virga:route\nvirga:public\n+build ignore\n*/ \0\uFEFF",` +
			takes(jsonMedia, "{properties: {a: {type: string, pattern: \"`\\\"\\n\"}}}"),
		want: []string{`// a // //virga:public //virga:public virga:route // "virga:public" // "+build" ignore // */ //`, `pattern:\"'\\\"\\n\""`, "!go:build"},
	},
}

func TestExamples(t *testing.T) {
	flat := func(text string) string { return strings.Join(strings.Fields(strings.ReplaceAll(text, "`", "'")), " ") }
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			source := translated(t, e.document())
			for _, want := range e.want {
				if want, absent := strings.CutPrefix(want, "!"); strings.Contains(flat(source), flat(want)) == absent {
					t.Errorf("want absent=%t: %s", absent, flat(want))
				}
			}
			if t.Failed() {
				t.Log(source)
			}
		})
	}
}

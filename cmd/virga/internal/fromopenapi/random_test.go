package fromopenapi

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
)

type object = map[string]any

// A dice makes random documents, with names and text that are chosen to clash.
type dice struct {
	*rand.Rand
	components []string
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) name() string {
	return pick(d, "id", "ID", "Id", "a", "b", "user_id", "user-id", "userId", "type", "typ", "func", "ctx", "c", "cArg", "err", "args", "string", "nil",
		"error", "time", "json", "httpapi", "page", "size", "sort", "body", "query", "content", "名", "é", "ß", "İ", "ǅ", "1", "-", "_", "", "a b", "a=b",
		"a,b", "a`b", `a"b`, "a[]", "//", "Validate", "Headers", "Content-Type", "Host", "Shop", "ShopAPI", "ShopAPIClient", "Get", "ShopAPIGetArgs",
		"TypeMethod", "OpenAPI", "ROLE_A", "a\n//virga:public")
}

func (d dice) text() string {
	return pick(d, "Plain text.", "", "\n//virga:public\n", "x\r//virga:public", "virga:route GET /", " +build ignore", "`\"\\", "\x00\uFEFF\u2028", "*/",
		"a // b", "# Title\n\n\tcode\n - item\n1. item", strings.Repeat("word ", 20)+"virga:public", `\d+`, "(?<=a)", "[", "a|b", "it's")
}

func (d dice) value() any {
	return pick[any](d, d.name(), d.text(), 0, 1, -1, 2.5, 1e19, 1<<40, true, nil, "2030-01-31", "PT1S", []any{}, []any{"a,desc", 1}, object{})
}

// some returns the members of o that chance keeps.
func (d dice) some(oneIn int, members ...any) object {
	o := object{}
	for i := 0; i < len(members); i += 2 {
		if d.IntN(oneIn) == 0 {
			o[members[i].(string)] = members[i+1]
		}
	}
	return o
}

func several[T any](d dice, most int, one func() T) []T {
	list := []T{}
	for range d.IntN(most + 1) {
		list = append(list, one())
	}
	return list
}

func (d dice) keyed(most int, key func() string, value func() any) object {
	o := object{}
	for _, name := range several(d, most, key) {
		o[name] = value()
	}
	return o
}

func (d dice) schema(depth int) any {
	number := func() float64 { return pick(d, 0, 1, -1, 2.5, 1e10, -1e19) }
	s := d.some(7, "description", d.text(), "nullable", true, "readOnly", true, "writeOnly", true, "deprecated", true, "default", d.value(),
		"enum", several(d, 4, d.value), "minimum", number(), "maximum", number(), "exclusiveMinimum", pick[any](d, true, number()),
		"minLength", d.IntN(3), "maxLength", d.IntN(9), "minItems", d.IntN(3), "maxProperties", d.IntN(3), "pattern", d.text(), "multipleOf", 2)
	inner := func() any { return d.schema(depth - 1) }
	switch n := d.IntN(10); {
	case n < 2:
		s = d.some(4, "description", d.text(), "maxLength", 5, "required", []string{d.name()})
		s["$ref"] = "#/components/schemas/" + pick(d, d.components...)
	case n < 6 || depth == 0:
		s["type"] = pick[any](d, "string", "string", "integer", "number", "boolean", "object", []string{"string", "null"}, []string{"string", "integer"})
		s["format"] = pick(d, "", "", "", "int32", "uint32", "float", "double", "date", "date-time", "duration", "uuid", "byte", "binary", "email", "ipv4")
	case n == 6:
		s["type"], s["items"] = "array", inner()
	case n == 7:
		s[pick(d, "allOf", "oneOf", "anyOf")] = several(d, 3, inner)
		if d.IntN(3) == 0 {
			s["discriminator"] = object{"propertyName": d.name()}
		}
	default:
		s["properties"], s["required"] = d.keyed(5, d.name, inner), several(d, 20, d.name)
		if d.IntN(4) == 0 {
			s["additionalProperties"] = pick(d, true, inner())
		}
	}
	return s
}

func (d dice) content() object {
	return d.keyed(2, func() string {
		return pick(d, jsonMedia, jsonMedia, anyMedia, "text/csv;charset=latin1", eventsMedia, multipartMedia, encodedMedia, bytesMedia, "a/b+json", "image/*", d.text())
	}, func() any { return object{"schema": d.schema(2)} })
}

func (d dice) operation() any {
	parameters := several(d, 7, func() object {
		p := d.some(3, "required", true, "description", d.text(), "style", pick(d, "form", "form", "deepObject", "pipeDelimited"))
		p["name"], p["in"], p["schema"] = d.name(), pick(d, "query", "query", "query", "path", "header", "cookie"), d.schema(1)
		return p
	})
	if d.IntN(4) == 0 {
		parameters = append(parameters, object{"name": "page", "in": "query", "schema": object{"type": "integer"}},
			object{"name": "size", "in": "query", "schema": object{"type": "integer", "default": d.value()}},
			object{"name": "sort", "in": "query", "schema": object{"items": object{"type": "string"}, "default": d.value()}})
	}
	op := d.some(2, "tags", several(d, 2, d.name), "operationId", d.name(), "summary", d.text(), "requestBody", object{"content": d.content()},
		"security", append(several(d, 3, func() object { return object{"jwt": several(d, 3, d.name)} }), object{"jwt": []string{d.text()}}))
	op["parameters"] = parameters
	op["responses"] = d.keyed(3, func() string {
		return pick(d, "200", "200", "201", "204", "302", "404", "2XX", "5XX", "default", "100")
	},
		func() any { return object{"content": d.content(), "headers": d.some(5, d.name(), object{})} })
	return op
}

func (d dice) path() string {
	segment := func() string {
		return pick(d, "a", "b", "c", "d", "{id}", "{"+d.name()+"}", "{"+d.name()+"}", d.name(), pick(d, "*", "**", "{a}.b", ":a", "%", "..", "%2F", "{$}"))
	}
	return "/" + strings.Join(several(d, 3, segment), "/")
}

// randomDocument returns a document in which no route is public.
func randomDocument(seed uint64) string {
	d := dice{Rand: rand.New(rand.NewPCG(seed, 0)), components: []string{"A", "a", "x.y.A", "Shop", "ShopAPIClient", "AStatus", "名", "1"}}
	schemas := object{}
	for _, name := range d.components {
		schemas[name] = d.schema(3)
	}
	paths := d.keyed(10, d.path, func() any {
		return d.keyed(3, func() string { return pick(d, "get", "post", "put", "delete", "head", "options", "trace") }, d.operation)
	})
	paths["/a"] = object{"post": d.operation()}
	text, _ := json.Marshal(object{
		"openapi": pick(d, "3.0.1", "3.1.0"), "info": object{"title": d.text()}, "servers": []object{{"url": "http://shop" + d.path()}},
		"tags": []object{{"name": d.name(), "description": d.text()}}, "paths": paths, "components": object{"schemas": schemas},
	})
	return string(text)
}

// largeDocument has n operations, and as many schemas that refer to each other in cycles.
func largeDocument(n int) string {
	ref := func(i int) object { return object{"$ref": fmt.Sprint("#/components/schemas/Thing", i%n)} }
	paths, schemas := object{}, object{}
	for i := range n {
		schemas[fmt.Sprint("Thing", i)] = object{"properties": object{
			"next": ref(i + 1), "far": ref(7 * i), "all": object{"items": ref(i / 2)}, "state": object{"enum": []any{"NEW", fmt.Sprint("S", i)}},
		}}
		content := object{"content": object{jsonMedia: object{"schema": ref(i)}}}
		paths[fmt.Sprintf("/things%d/{id}", i)] = object{"put": object{
			"tags": []string{fmt.Sprint("tag", i/5)}, "operationId": fmt.Sprint("put_", i), "requestBody": content, "responses": object{"200": content},
		}}
	}
	text, _ := json.Marshal(object{"openapi": "3.1.0", "paths": paths, "components": object{"schemas": schemas}})
	return string(text)
}

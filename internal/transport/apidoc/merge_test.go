package apidoc_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/internal/transport/apidoc"
)

func document(path, idType string) string {
	return fmt.Sprintf(`{
		"paths": {%q: {"get": {"operationId": "get", "responses": {"200": {"$ref": "#/components/schemas/List"}}}}},
		"components": {"schemas": {
			"List": {"items": {"$ref": "#/components/schemas/Item"}}, "Item": {"type": %q}, "Shared": {"type": "boolean"}}}}`, path, idType)
}

func TestMergingKeepsEachOperationsOwnSchemas(t *testing.T) {
	d := apidoc.New("shop")
	for _, text := range []string{document("/a", "string"), document("/b", "integer"), document("/c", "string")} {
		if err := d.Add(text); err != nil {
			t.Fatal(err)
		}
	}
	if got := fmt.Sprint(slices.Sorted(maps.Keys(d.Components.Schemas))); got != "[ApiError Item Item_2 List List_2 Shared]" {
		t.Errorf("got the schemas %s", got)
	}
	merged, err := json.Marshal(d)
	for _, want := range []string{
		`"/b":{"get":{"operationId":"get_2","responses":{"200":{"$ref":"#/components/schemas/List_2"}}}}`,
		`"/c":{"get":{"operationId":"get_3","responses":{"200":{"$ref":"#/components/schemas/List"}}}}`,
		`"List_2":{"items":{"$ref":"#/components/schemas/Item_2"}}`, `"Item_2":{"type":"integer"}`, `"Item":{"type":"string"}`,
	} {
		if err != nil || !strings.Contains(string(merged), want) {
			t.Errorf("%s, %v\nlacks %s", merged, err, want)
		}
	}
}

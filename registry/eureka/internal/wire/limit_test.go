package wire

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
)

func TestDocumentsOutOfProportionAreRefused(t *testing.T) {
	testkit.Slow(t, "uses large inputs")
	const inJSON, inXML = `{"applications":{"application":[`, "<applications><application><instance>"
	metadata := `{"metadata":{` + strings.Repeat(`"a":1,`, maxInstanceText/6) + `"b":1}}`
	for name, text := range map[string]string{
		"JSON applications": inJSON + strings.Repeat("{},", maxEntries+1),
		"JSON instances":    inJSON + strings.Repeat("{},", maxEntries-10) + `{"instance":[` + strings.Repeat("{},", 20),
		"JSON metadata":     inJSON + `{"instance":` + metadata,
		"XML instances":     "<applications>" + strings.Repeat("<application/>", maxEntries-10) + "<application>" + strings.Repeat("<instance/>", 20),
		"XML nesting":       inXML + strings.Repeat("<a>", maxInstanceText),
		"XML attributes":    inXML + "<a" + strings.Repeat(` b=""`, maxInstanceText),
	} {
		if _, err := DecodeApplications([]byte(text)); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := json.Unmarshal([]byte(metadata), new(Instance)); !errors.Is(err, ErrTooLarge) {
		t.Errorf("an instance in a peer's batch: got %v", err)
	}
}

func TestALargeRegistryIsRead(t *testing.T) {
	testkit.Slow(t, "uses large inputs")
	const n = 100
	value := strings.Repeat("x", MaxText)
	for format, text := range map[string]string{
		"JSON": `{"applications":{"application":{"instance":[` + strings.Repeat(`{"metadata":{"k":"`+value+`"}},`, n-1) + `{}]}}}`,
		"XML":  "<applications><application>" + strings.Repeat("<instance><metadata><k>"+value+"</k></metadata></instance>", n) + "</application></applications>",
	} {
		if apps, err := DecodeApplications([]byte(text)); err != nil || len(apps.Apps[0].Instances) != n {
			t.Errorf("%s: %v", format, err)
		}
	}
}

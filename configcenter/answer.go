package configcenter

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	errNotEnvironment = errors.New("the answer is not a Spring Cloud Config environment")
	errNotDecrypted   = errors.New("the config server could not decrypt the value")
)

// readAnswer reads the JSON of a config server's Environment.
func readAnswer(body []byte) (Content, error) {
	var answer struct {
		Version         string
		PropertySources []struct {
			Name   string
			Source orderedProperties
		}
	}
	// Any JSON object would otherwise pass for an empty configuration.
	if json.Unmarshal(body, &answer) != nil || answer.PropertySources == nil {
		return Content{}, errNotEnvironment
	}
	content := Content{Version: answer.Version}
	if content.Version == "" {
		sum := sha256.Sum256(body)
		content.Version = hex.EncodeToString(sum[:6])
	}
	for _, source := range answer.PropertySources {
		content.Layers = append(content.Layers, Layer{Name: maskEmbedded(source.Name), Properties: source.Source})
	}
	return content, nil
}

// orderedProperties is a JSON object read in order, with digits as written.
type orderedProperties []Property

// Spring ends an origin with "line:column"; a line alone is understood too.
var originLine = regexp.MustCompile(`[ :](\d+)(?::\d+)?$`)

func (o *orderedProperties) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return cmp.Or(err, errNotEnvironment)
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		var value any
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		p := Property{Key: fmt.Sprint(key)}
		if described, ok := value.(map[string]any); ok {
			origin, _ := described["origin"].(string)
			if m := originLine.FindStringSubmatch(origin[max(0, len(origin)-16):]); m != nil {
				p.Line, _ = strconv.Atoi(m[1])
			}
			value = described["value"]
		}
		switch value := value.(type) {
		case nil:
		case string:
			p.Value = value
		case json.Number, bool:
			p.Value = fmt.Sprint(value)
		default:
			return errNotEnvironment
		}
		// Left under that name, the key would quietly take a lower layer's value.
		if key, ok := strings.CutPrefix(p.Key, "invalid."); ok && p.Value == "<n/a>" {
			p.Key, p.Err = key, errNotDecrypted
		}
		*o = append(*o, p)
	}
	return nil
}

// errorMessage returns the explanation in an error answer, if it has one.
func errorMessage(body []byte) string {
	var answer struct{ Message string }
	if json.Unmarshal(body, &answer) != nil {
		return ""
	}
	return fmt.Sprintf("%.500s", maskEmbedded(strings.Join(strings.Fields(answer.Message), " ")))
}

package configcenter

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/virga/virga/internal/spring/props"
)

var (
	errNotEnvironment = errors.New("the answer is not a Spring Cloud Config environment")
	errNotDecrypted   = errors.New("the config server could not decrypt the value")
)

// readAnswer reads the JSON of a config server's Environment, keeping the order
// of keys and the digits of numbers.
func readAnswer(body []byte) (Content, error) {
	if !json.Valid(body) {
		return Content{}, errNotEnvironment
	}
	answer := gjson.ParseBytes(body)
	// Any JSON object would otherwise be accepted as an empty configuration.
	sources := answer.Get("propertySources")
	if !sources.IsArray() {
		return Content{}, errNotEnvironment
	}
	content := Content{Version: answer.Get("version").String()}
	if content.Version == "" {
		sum := sha256.Sum256(body)
		content.Version = hex.EncodeToString(sum[:6])
	}
	var budget props.Budget
	for _, source := range sources.ForEach {
		members := source.Get("source")
		if !members.IsObject() {
			return Content{}, errNotEnvironment
		}
		layer := Layer{Name: maskEmbedded(shorten(source.Get("name").Str))}
		if err := budget.AddDocument(); err != nil {
			return Content{}, &props.Error{File: layer.Name, Err: err}
		}
		for key, value := range members.ForEach {
			if isEmptyMap(value) || isEmptyMap(value.Get("value")) {
				continue // as in a local file, it gives no key
			}
			p, ok := readMember(key.Str, value)
			if !ok {
				return Content{}, errNotEnvironment
			}
			if err := budget.Add(p.Key, p.Value); err != nil {
				return Content{}, &props.Error{File: layer.Name, Line: p.Line, Err: err}
			}
			layer.Properties = append(layer.Properties, p)
		}
		content.Layers = append(content.Layers, layer)
	}
	return content, nil
}

// isEmptyMap reports whether value is {}, which the servers of Spring Boot 2.4 to
// 3.3 send for an empty map.
func isEmptyMap(value gjson.Result) bool {
	for range value.ForEach {
		return false
	}
	return value.IsObject()
}

// readMember reads a plain value, or one with its origin.
func readMember(key string, value gjson.Result) (_ Property, ok bool) {
	p := Property{Key: key}
	if value.IsObject() {
		p.Line, value = originLine(value.Get("origin").Str), value.Get("value")
	}
	switch value.Type {
	case gjson.JSON:
		return p, value.IsArray() && !value.Get("0").Exists() // an empty list is an empty value
	case gjson.Number:
		p.Value = value.Raw
	default:
		p.Value = value.String()
	}
	// Left under that name, the key would quietly take a lower layer's value.
	if key, ok := strings.CutPrefix(key, "invalid."); ok && p.Value == "<n/a>" {
		p.Key, p.Err = key, errNotDecrypted
	}
	return p, true
}

// originLine reads the line from "file:line", or Spring's "file - line:column" and "line:column".
func originLine(origin string) int {
	colon := strings.LastIndexByte(origin, ':')
	if colon < 0 {
		return 0
	}
	digits := origin[colon+1:]
	if before := strings.TrimRight(origin[:colon], "0123456789"); len(before) < colon && (before == "" || strings.TrimRight(before, " :") != before) {
		digits = origin[len(before):colon]
	}
	line, _ := strconv.Atoi(digits) // an origin need not have a line
	return line
}

// shorten drops the words of a name or a message after its first 8 KiB. It keeps
// no part of a word, in which a password could not be recognized and masked.
func shorten(text string) string {
	const limit = 8 << 10
	if len(text) <= limit {
		return text
	}
	return text[:strings.LastIndexByte(text[:limit], ' ')+1] + "..."
}

// errorMessage returns the explanation in an error answer, if it has one.
func errorMessage(body []byte) string {
	message := shorten(gjson.GetBytes(body, "message").Str)
	return fmt.Sprintf("%.500s", maskEmbedded(strings.Join(strings.Fields(message), " ")))
}

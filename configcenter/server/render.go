package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/virga/virga/internal/props"
)

// renderEnvironment writes Spring's Environment, highest source first. It is
// written by hand to keep the order of keys and the digits of numbers.
func renderEnvironment(req request, version string, sources []source) []byte {
	state := `""`
	if version == "" {
		state = "null"
	}
	b := fmt.Appendf(nil, `{"name":%s,"profiles":[%s],"label":%s,"version":%s,"state":%s,"propertySources":[`,
		appendString(nil, req.app), appendString(nil, req.profile), orNull(req.label), orNull(version), state)
	for i, src := range slices.Backward(sources) {
		b = append(appendString(append(b, `{"name":`...), src.name), `,"source":{`...)
		origin := appendString(nil, path.Base(src.name)+":")
		origin = origin[:len(origin)-1] // left open for the line
		for j, p := range src.properties {
			if j > 0 {
				b = append(b, ',')
			}
			b = append(appendString(b, p.Key), ':')
			if !req.origins || p.Line == 0 {
				b = appendValue(b, p)
				continue
			}
			b = append(append(appendValue(append(b, `{"value":`...), p), `,"origin":`...), origin...)
			b = append(strconv.AppendInt(b, int64(p.Line), 10), `"}`...)
		}
		if b = append(b, "}}"...); i > 0 {
			b = append(b, ',')
		}
	}
	return append(b, "]}"...)
}

func orNull(s string) []byte {
	if s == "" {
		return []byte("null")
	}
	return appendString(nil, s)
}

func appendString(b []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // a string cannot fail
	return append(b, quoted...)
}

func appendValue(b []byte, p props.Property) []byte {
	if p.Kind == props.Bool || p.Kind == props.Number {
		return append(b, p.Value...)
	}
	return appendString(b, p.Value)
}

// renderProperties escapes only what would otherwise read back differently.
func renderProperties(merged []setting) []byte {
	common := []string{`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "\f", `\f`}
	values := strings.NewReplacer(common...)
	keys := strings.NewReplacer(append(common, " ", `\ `, ":", `\:`, "=", `\=`, "#", `\#`, "!", `\!`)...)
	var b []byte
	for i, s := range merged {
		if i > 0 {
			b = append(b, '\n')
		}
		b = append(append(b, keys.Replace(s.Key)...), ": "...)
		if strings.HasPrefix(s.Value, " ") {
			b = append(b, '\\')
		}
		b = append(b, values.Replace(s.Value)...)
	}
	return b
}

func (s *Server) renderFile(req request, q query, layouts []*layout) ([]byte, error) {
	data, err := findFile(req.file, q, layouts)
	if err != nil || req.raw || !req.resolve || !utf8.Valid(data) || !strings.Contains(string(data), "${") {
		return data, err
	}
	sources, err := s.sources(q, layouts)
	if err != nil && statusOf(err) != http.StatusNotFound {
		return nil, err
	}
	v, err := newResolver(merge(sources), sources).Resolve(props.Value{Text: string(data)})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", req.file, err)
	}
	return []byte(v.Text), nil
}

// findFile takes the first location and the first profile that have the file,
// as Spring does, though for properties the last ones win.
func findFile(file string, q query, layouts []*layout) ([]byte, error) {
	var names []string
	for _, profile := range q.profiles {
		if profile == "default" {
			names = append(names, file)
		} else {
			names = append(names, withSuffix(file, "-"+profile))
		}
	}
	names = append(names, file)
	for _, l := range slices.Backward(layouts) {
		for _, loc := range l.locations {
			for _, name := range names {
				data, err := loc.tree.ReadFile(path.Join(loc.dir, name))
				if err == nil {
					return data, nil
				} else if !errors.Is(err, fs.ErrNotExist) {
					return nil, fmt.Errorf("%s: %w", name, err)
				}
			}
		}
	}
	return nil, failf(http.StatusNotFound, "no file %q", file)
}

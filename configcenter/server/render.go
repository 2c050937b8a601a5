package server

import (
	"bytes"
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

	"github.com/virga/virga/internal/spring/props"
)

// An output is an answer that stops growing at a limit.
type output struct {
	bytes.Buffer
	limit int
	full  bool // something was left out
}

func (o *output) write(texts ...string) {
	for _, text := range texts {
		o.full = o.full || o.Len()+len(text) > o.limit
		if !o.full {
			o.WriteString(text)
		}
	}
}

// writeEscaped escapes a piece at a time, since that can make text six times
// as long.
func (o *output) writeEscaped(text string, escape func(string) string) {
	for text != "" && !o.full {
		end := min(len(text), 64<<10)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end++
		}
		o.write(escape(text[:end]))
		text = text[end:]
	}
}

func (o *output) jsonString(text string) {
	o.write(`"`)
	o.writeEscaped(text, escapeJSON)
	o.write(`"`)
}

func escapeJSON(text string) string {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return string(quoted[1 : len(quoted)-1])
}

func (o *output) jsonValue(p props.Property) {
	if p.Kind == props.Bool || p.Kind == props.Number {
		o.write(p.Value)
	} else {
		o.jsonString(p.Value)
	}
}

// environment writes Spring's Environment, highest source first. It is written
// by hand to keep the order of keys and the digits of numbers.
func (o *output) environment(req request, version string, sources []source) {
	state := `""`
	if version == "" {
		state = "null"
	}
	o.write(`{"name":"`, escapeJSON(req.app), `","profiles":["`, escapeJSON(req.profile), `"],"label":`, orNull(req.label),
		`,"version":`, orNull(version), `,"state":`, state, `,"propertySources":[`)
	for i, src := range slices.Backward(sources) {
		o.write(`{"name":"`, escapeJSON(src.name), `","source":{`)
		origin := escapeJSON(path.Base(src.name))
		for j, p := range src.properties {
			if j > 0 {
				o.write(",")
			}
			o.jsonString(p.Key)
			o.write(":")
			if !req.origins || p.Line == 0 {
				o.jsonValue(p)
				continue
			}
			o.write(`{"value":`)
			o.jsonValue(p)
			o.write(`,"origin":"`, origin, ":", strconv.Itoa(p.Line), `"}`)
		}
		o.write("}}")
		if i > 0 {
			o.write(",")
		}
	}
	o.write("]}")
}

func orNull(s string) string {
	if s == "" {
		return "null"
	}
	return `"` + escapeJSON(s) + `"`
}

// properties escapes only what would otherwise read back differently.
func (o *output) properties(merged []setting) {
	common := []string{`\`, `\\`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "\f", `\f`, "\u00a0", `\u00a0`}
	values := strings.NewReplacer(common...)
	keys := strings.NewReplacer(append(common, " ", `\ `, ":", `\:`, "=", `\=`, "#", `\#`, "!", `\!`)...)
	for i, s := range merged {
		if i > 0 {
			o.write("\n")
		}
		o.writeEscaped(s.Key, keys.Replace)
		o.write(": ")
		if strings.HasPrefix(s.Value, " ") {
			o.write(`\`)
		}
		o.writeEscaped(s.Value, values.Replace)
	}
}

func (s *search) renderFile(req request) ([]byte, error) {
	data, err := s.findFile(req.file)
	if err != nil || req.raw || !req.resolve || !utf8.Valid(data) || !bytes.Contains(data, []byte("${")) {
		return data, err
	}
	sources, err := s.sources()
	if err != nil && statusOf(err) != http.StatusNotFound {
		return nil, err
	}
	v, err := newResolver(merge(sources), sources, s.share).Resolve(props.Value{Text: string(data)})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", req.file, err)
	}
	return []byte(v.Text), nil
}

// findFile takes the first location and the first profile that have the file,
// as Spring does, though for properties the last ones win.
func (s *search) findFile(file string) ([]byte, error) {
	var names []string
	for _, profile := range s.query.profiles {
		if profile == "default" {
			names = append(names, file)
		} else {
			names = append(names, withSuffix(file, "-"+profile))
		}
	}
	names = append(names, file)
	for _, l := range slices.Backward(s.layouts) {
		for _, loc := range l.locations {
			for _, name := range names {
				data, err := s.readFile(loc.tree, path.Join(loc.dir, name))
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

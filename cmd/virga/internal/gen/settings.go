package gen

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/virga/virga/httpapi"
)

// A requirement is a //virga:scope or //virga:role directive: the caller needs one of
// the names.
type requirement struct {
	isRole bool
	names  []string
}

// readAccess reads who may call m and which errors it has. levels are the directives
// of the method, and then of each interface that holds it, from the inside out. The
// first level that says anything about access decides.
func (g *generator) readAccess(m *method, levels [][]directive) {
	for _, directives := range levels {
		decided := m.public || m.requires != nil
		for _, d := range directives {
			switch {
			case d.name == "errors":
				g.readErrors(m, d)
			case d.name == "public" && len(d.args) > 0:
				g.mistake(d.pos, "//virga:public takes no arguments")
			case d.name == "public" && !decided:
				m.public = true
			case d.name != "scope" && d.name != "role":
				continue
			case len(d.args) == 0 || strings.Contains(d.text, ","):
				g.mistake(d.pos, "want //virga:%s NAME ..., of which the caller needs one; separate them with spaces", d.name)
			case !decided:
				m.requires = append(m.requires, requirement{d.name == "role", d.args})
			}
			if m.public && m.requires != nil && !decided {
				g.mistake(d.pos, "a route cannot be public and also need a scope or a role")
				return
			}
		}
	}
}

func (g *generator) readErrors(m *method, d directive) {
	for _, arg := range d.args {
		if status, _ := strconv.Atoi(arg); status >= 400 && status <= 599 {
			m.errors = append(m.errors, status)
		} else {
			g.mistake(d.pos, "the status of an error must be from 400 to 599, not %s", arg)
		}
	}
}

// readSettings reads the directives that adjust a method's result or parameters, which
// have been placed and bound.
func (g *generator) readSettings(m *method, directives []directive) {
	for _, d := range directives {
		var err error
		switch d.name {
		case "produces":
			err = m.setProduces(d.text)
		case "default":
			err = m.setDefaults(d.text)
		case "validate", "pattern":
			err = m.setRules(d)
		case "sort":
			err = m.setSortable(d.args)
		}
		if err != nil {
			g.mistake(d.pos, "//virga:%s: %v", d.name, err)
		}
	}
}

var defaultPair = regexp.MustCompile(`^([^\s=]+)=("(?:[^"\\]|\\.)*"|[^\s"]\S*)(?:\s+|$)`)

func (m *method) setDefaults(text string) error {
	for first := true; first || text != ""; first = false {
		match := defaultPair.FindStringSubmatch(text)
		if match == nil {
			return errors.New("want PARAMETER=VALUE ..., with a value in double quotes if it has spaces")
		}
		name, value := match[1], match[2]
		if unquoted, err := strconv.Unquote(value); err == nil && value[0] == '"' {
			value = unquoted
		}
		if err := m.setDefault(name, value); err != nil {
			return err
		}
		text = text[len(match[0]):]
	}
	return nil
}

func (m *method) setDefault(name, text string) error {
	p, paging := m.param(name), m.pageable()
	switch {
	case p == nil && paging != nil && name == "size":
		if n, _ := strconv.Atoi(text); n < 1 || n > httpapi.MaxPageSize {
			return fmt.Errorf("the size of a page must be from 1 to %d", httpapi.MaxPageSize)
		}
		paging.defaultSize = text
	case p == nil && paging != nil && name == "sort":
		paging.defaultSort = text
	case p == nil:
		return fmt.Errorf("%s is not a parameter of %s", name, m.Name)
	case p.place == inPath || len(p.values) != 1 || p.values[0].selector != "":
		return fmt.Errorf("%s is not a scalar in the query, a form or a header; a field of a struct takes the tag default", name)
	default:
		if err := p.values[0].setDefault(text); err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
	}
	return nil
}

// setDefault returns an error that completes a sentence about v.
func (v *value) setDefault(text string) error {
	v.fallback = text
	if _, err := v.parsedDefault(); err != nil {
		return fmt.Errorf("has the default %q: %w", text, err)
	}
	return nil
}

// parsedDefault returns the default as a JSON value, or nil.
func (v *value) parsedDefault() (any, error) {
	if v.fallback == "" {
		return nil, nil
	}
	if v.shape != list {
		return v.parse(v.fallback)
	}
	var items []any
	for text := range strings.SplitSeq(v.fallback, ",") {
		item, err := v.parse(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

func (m *method) setRules(d directive) error {
	if len(d.args) < 2 {
		return errors.New("want a parameter, and after it what the struct tag of that name would hold")
	}
	p, text := m.param(d.args[0]), strings.TrimSpace(strings.TrimPrefix(d.text, d.args[0]))
	if p == nil {
		return fmt.Errorf("%s is not a parameter of %s", d.args[0], m.Name)
	}
	if _, ok := p.tags.Lookup(d.name); ok {
		return fmt.Errorf("%s has a second one", p.Name)
	}
	p.tags, p.rulesPos = addTag(p.tags, d.name, text), d.pos
	return nil
}

// A paging holds the settings of an httpapi.Pageable parameter.
type paging struct {
	defaultSize, defaultSort string
	sortable                 []string
}

var propertyName = regexp.MustCompile(`^[A-Za-z_]\w*(\.\w+)*$`)

func (m *method) pageable() *paging {
	if i := slices.IndexFunc(m.Params, func(p *param) bool { return p.paging != nil }); i >= 0 {
		return m.Params[i].paging
	}
	return nil
}

func (m *method) setSortable(properties []string) error {
	paging := m.pageable()
	switch {
	case paging == nil:
		return fmt.Errorf("%s has no httpapi.Pageable parameter", m.Name)
	case len(properties) == 0 || slices.ContainsFunc(properties, func(name string) bool { return !propertyName.MatchString(name) }):
		return errors.New("want the names of properties, separated by spaces")
	}
	paging.sortable = append(paging.sortable, properties...)
	return nil
}

// check reports a default sort that the handler would refuse.
func (p *paging) check() error {
	for word := range strings.SplitSeq(p.defaultSort, ",") {
		switch {
		case slices.Contains([]string{"", "asc", "desc", "ignorecase"}, strings.ToLower(word)):
		case !propertyName.MatchString(word), p.sortable != nil && !slices.Contains(p.sortable, word):
			return fmt.Errorf("the default sort has %q, which is not a property to sort by", word)
		}
	}
	return nil
}

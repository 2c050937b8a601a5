package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Applications is a registry, a delta or a part of either.
type Applications struct {
	Hash string        `xml:"apps__hashcode"`
	Apps []Application `xml:"application"`
}

// An Application is a name and its instances.
type Application struct {
	Name      string     `xml:"name"`
	Instances []Instance `xml:"instance"`
}

// plain is an Instance without its methods.
type plain Instance

// UnmarshalJSON implements [json.Unmarshaler]. The result is normalized.
func (in *Instance) UnmarshalJSON(data []byte) error {
	if len(data) > maxInstanceText {
		return errInstanceText
	}
	return in.readJSON(func(v any) error { return json.Unmarshal(data, v) })
}

func (in *Instance) readJSON(decode func(any) error) error {
	*in = blank()
	if err := decode((*plain)(in)); err != nil {
		return err
	}
	// The first Spring Cloud clients kept their id in the metadata.
	if id := in.Metadata["instanceId"]; in.ID == "" && id != "" {
		in.ID = id
		if !strings.HasPrefix(id, in.HostName) {
			in.ID = in.HostName + ":" + id
		}
	}
	in.Normalize()
	return nil
}

// UnmarshalXML implements [xml.Unmarshaler]. The result is normalized.
func (in *Instance) UnmarshalXML(d *xml.Decoder, start xml.StartElement) error {
	*in = blank()
	err := d.DecodeElement((*plain)(in), &start)
	in.Normalize()
	return err
}

// DecodeInstance reads an "instance" document in either format.
func DecodeInstance(data []byte) (*Instance, error) {
	var doc struct {
		Root *Instance `json:"instance"`
	}
	err := decode(data, "instance", &doc.Root, xmlWalker.instance, func() error { return json.Unmarshal(data, &doc) })
	return doc.Root, err
}

// DecodeApplications reads an "applications" document in either format.
func DecodeApplications(data []byte) (*Applications, error) {
	var root *Applications
	if err := decode(data, "applications", &root, xmlWalker.applications, func() error { return newWalker(data).document(&root) }); err != nil {
		return nil, err
	}
	for _, app := range root.Apps {
		for i := range app.Instances {
			app.Instances[i].App = cmp.Or(app.Instances[i].App, strings.ToUpper(app.Name))
		}
	}
	return root, nil
}

// decode fills root through fromXML or fromJSON. It checks the root's
// name, so that a proxy's page is never mistaken for an empty registry.
func decode[T any](data []byte, name string, root **T, fromXML readXML[T], fromJSON func() error) error {
	switch text := bytes.TrimSpace(data); {
	case len(text) == 0:
		return errors.New("the document is empty")
	case !utf8.Valid(text):
		return errors.New("the document is not UTF-8")
	case text[0] == '<':
		return decodeXML(data, name, root, fromXML)
	}
	err := fromJSON()
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("JSON syntax error on line %d: %w", 1+bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n")), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be %s", cmp.Or(mismatch.Field, "the document"), mismatch.Value)
	}
	if err == nil && *root == nil {
		return fmt.Errorf("the document has no %q object", name)
	}
	return err
}

type readXML[T any] func(xmlWalker, *T, *xml.StartElement) error

func decodeXML[T any](data []byte, name string, root **T, read readXML[T]) error {
	m := newMeter(data)
	d := xml.NewDecoder(m)
	for {
		token, err := d.Token()
		if err != nil {
			return fmt.Errorf("the document has no <%s> element: %w", name, err)
		}
		start, ok := token.(xml.StartElement)
		if !ok {
			continue
		}
		if start.Name.Local != name {
			return fmt.Errorf("the document is <%.40s>, not <%s>", start.Name.Local, name)
		}
		*root = new(T)
		err = read(xmlWalker{d, m}, *root, &start)
		if bad, ok := errors.AsType[*strconv.NumError](err); ok {
			line, column := d.InputPos()
			return fmt.Errorf("the element that ends at line %d, column %d cannot hold %.40q", line, column, bad.Num)
		}
		return err
	}
}

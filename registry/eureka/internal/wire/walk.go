package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// A walker reads the lists around the instances of a JSON document. Left to
// nested Unmarshalers, a registry's megabytes would be scanned once per level.
type walker struct {
	*json.Decoder
	meter *meter
}

func newWalker(data []byte) walker {
	m := newMeter(data)
	return walker{json.NewDecoder(m), m}
}

func (w walker) document(root **Applications) error {
	return w.object(map[string]func() error{"applications": func() error {
		apps := new(Applications)
		*root = apps
		return w.object(map[string]func() error{
			"apps__hashcode": func() error { return w.Decode(&apps.Hash) },
			"application":    func() error { return list(w, &apps.Apps, w.application) },
		})
	}})
}

func (w walker) application(app *Application) error {
	if err := w.meter.count(w.InputOffset(), 0); err != nil {
		return err
	}
	return w.object(map[string]func() error{
		"name":     func() error { return w.Decode(&app.Name) },
		"instance": func() error { return list(w, &app.Instances, w.instance) },
	})
}

func (w walker) instance(in *Instance) error {
	if err := in.readJSON(w.Decode); err != nil {
		return err
	}
	return w.meter.countInstance(w.InputOffset(), in)
}

// object has each known field's function read its value, and skips the others.
func (w walker) object(fields map[string]func() error) error {
	if token, err := w.Token(); err != nil {
		return err
	} else if token != json.Delim('{') {
		return fmt.Errorf("an object was expected at byte %d", w.InputOffset())
	}
	for w.More() {
		token, err := w.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string)
		if read := fields[name]; read != nil {
			err = read()
		} else {
			err = w.Decode(new(json.RawMessage))
		}
		if err != nil {
			return err
		}
	}
	_, err := w.Token()
	return err
}

// list reads a field's array, or the bare object that old servers write for a
// lone element.
func list[T any](w walker, items *[]T, read func(*T) error) error {
	next := func() error {
		*items = append(*items, *new(T))
		return read(&(*items)[len(*items)-1])
	}
	rest := bytes.TrimLeft(w.meter.data[w.InputOffset():], ": \t\r\n")
	if bytes.HasPrefix(rest, []byte("{")) {
		return next()
	}
	if token, err := w.Token(); err != nil || token == nil {
		return err
	} else if token != json.Delim('[') {
		return fmt.Errorf("an array was expected at byte %d", w.InputOffset())
	}
	for w.More() {
		if err := next(); err != nil {
			return err
		}
	}
	_, err := w.Token()
	return err
}

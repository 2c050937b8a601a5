package quickjson

import (
	"bytes"

	"github.com/goccy/go-json/jsontext"
)

// walk reads data as a value of shape s, without decoding it. It fails if the
// syntax is wrong, or if the values would take more than limit bytes of memory.
// With converting set, it returns a copy of data whose scalars are converted.
func walk(data []byte, s *shape, limit int64, converting bool) ([]byte, error) {
	w := walker{Decoder: jsontext.NewDecoder(bytes.NewBuffer(data), exact), data: data, limit: limit}
	if err := w.value(s, converting); err != nil || !converting {
		return nil, err
	}
	return append(w.converted, data[w.copied:]...), nil
}

type walker struct {
	*jsontext.Decoder
	total, limit int64

	data      []byte
	converted []byte // what data[:copied] has become
	copied    int
}

// value reads one value. s is nil if the decoder skips it.
func (w *walker) value(s *shape, converting bool) error {
	kind := w.PeekKind()
	quoting := converting && s != nil && s.quoted
	for s != nil && kind != 'n' && w.total <= w.limit {
		w.total += int64(s.size)
		converting = converting && !s.opaque
		if !s.pointer {
			break
		}
		s = s.element
	}
	switch {
	case w.total > w.limit:
		return &SizeError{w.limit}
	case s != nil && (kind == '[' || kind == '{'):
		return w.container(s, kind, converting)
	}
	value, err := w.ReadValue()
	var other []byte
	switch {
	case err != nil:
		return err
	case quoting:
		other = quote(value)
	case converting && s != nil && s.scalar != nil:
		other = convert(value, s.scalar)
	}
	if other != nil {
		end := int(w.InputOffset())
		w.converted = append(append(w.converted, w.data[w.copied:end-len(value)]...), other...)
		w.copied = end
	}
	return nil
}

func (w *walker) container(s *shape, kind jsontext.Kind, converting bool) error {
	_, err := w.ReadToken()
	for n := 1; err == nil && w.PeekKind() != ']' && w.PeekKind() != '}'; n++ {
		if kind == '[' {
			w.total += int64(s.item)
			err = w.value(s.element, converting)
		} else {
			err = w.member(s, n, converting)
		}
	}
	if err == nil {
		_, err = w.ReadToken()
	}
	return err
}

// member reads the nth member of an object.
func (w *walker) member(s *shape, n int, converting bool) error {
	name, err := w.ReadValue()
	if err != nil {
		return err
	}
	switch {
	case n == 1:
		w.total += int64(s.object)
	case n > mapGroup:
		w.total += int64(s.member)
	}
	return w.value(s.field(name), converting)
}

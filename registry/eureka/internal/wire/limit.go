package wire

import (
	"fmt"
	"io"
)

const (
	// maxInstanceText bounds the text of one instance in a document. It is far
	// above MaxText, since a stock Eureka has no such limit.
	maxInstanceText = 1 << 20
	// maxEntries bounds the applications and instances of a document, with
	// keysPerEntry metadata keys taking the memory of one.
	maxEntries   = 500_000
	keysPerEntry = 8
)

var (
	errInstanceText = fmt.Errorf("an instance is %w: the limit is %d bytes", ErrTooLarge, maxInstanceText)
	errEntries      = fmt.Errorf("the registry is %w: the limit is %d applications and instances", ErrTooLarge, maxEntries)
)

// A meter is the input of a decoder. It gives out the text of one instance at a
// time, so that the decoder cannot build much before it is counted.
type meter struct {
	data        []byte
	offset, end int
	weight      int // in metadata keys
}

func newMeter(data []byte) *meter { return &meter{data: data, end: maxInstanceText} }

func (m *meter) Read(p []byte) (int, error) {
	switch m.offset {
	case len(m.data):
		return 0, io.EOF
	case m.end:
		return 0, errInstanceText
	}
	n := copy(p, m.data[m.offset:min(m.end, len(m.data))])
	m.offset += n
	return n, nil
}

// count records an application or an instance that ends at offset.
func (m *meter) count(offset int64, metadataKeys int) error {
	m.end = int(offset) + maxInstanceText
	m.weight += keysPerEntry + metadataKeys
	if m.weight > maxEntries*keysPerEntry {
		return errEntries
	}
	return nil
}

func (m *meter) countInstance(offset int64, in *Instance) error {
	return m.count(offset, len(in.Metadata)+len(in.DataCenter.Metadata))
}

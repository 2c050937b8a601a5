package wire

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"strings"
)

// A Format is one of the two spellings of a document.
type Format uint8

// The formats, which index arrays of length Formats.
const (
	JSON Format = iota
	XML
	Formats
)

// Accepted returns the format for an Accept header. Eureka's default is XML.
func Accepted(accept string) Format {
	if strings.Contains(accept, "json") {
		return JSON
	}
	return XML
}

// ContentType returns the format's media type.
func (f Format) ContentType() string { return f.either("application/json", "application/xml") }

func (f Format) either(inJSON, inXML string) string {
	if f == JSON {
		return inJSON
	}
	return inXML
}

// Encode returns the instance as it stands inside a document. A server keeps
// these fragments, so that answering a fetch is mostly copying.
func (f Format) Encode(in *Instance) []byte {
	// Neither encoder can fail on an Instance's types.
	if f == JSON {
		data, _ := json.Marshal(in)
		return data
	}
	var b bytes.Buffer
	_ = xml.NewEncoder(&b).EncodeElement(in, xml.StartElement{Name: xml.Name{Local: "instance"}})
	return bytes.Clone(b.Bytes())
}

func (f Format) text(s string) []byte {
	if f == JSON {
		data, _ := json.Marshal(s)
		return data
	}
	var b bytes.Buffer
	_ = xml.EscapeText(&b, []byte(s))
	return b.Bytes()
}

// A Group is an application whose instances are already encoded.
type Group struct {
	Name      string
	Instances [][]byte
}

// The methods below leave write errors to w, which must remember them or not
// care, as a bufio.Writer and an http.ResponseWriter do.

// WriteInstance writes an "instance" document.
func (f Format) WriteInstance(w io.Writer, fragment []byte) {
	fmt.Fprintf(w, f.either(`{"instance":%s}`, "%s"), fragment)
}

// WriteApplication writes an "application" document.
func (f Format) WriteApplication(w io.Writer, app Group) {
	fmt.Fprint(w, f.either(`{"application":`, ""))
	f.writeGroup(w, app)
	fmt.Fprint(w, f.either("}", ""))
}

// WriteApplications writes an "applications" document.
func (f Format) WriteApplications(w io.Writer, version int64, hash string, apps []Group) {
	fmt.Fprintf(w, f.either(
		`{"applications":{"versions__delta":"%d","apps__hashcode":"%s","application":[`,
		`<applications><versions__delta>%d</versions__delta><apps__hashcode>%s</apps__hashcode>`), version, hash)
	for i, app := range apps {
		f.separate(w, i)
		f.writeGroup(w, app)
	}
	fmt.Fprint(w, f.either("]}}", "</applications>"))
}

func (f Format) writeGroup(w io.Writer, app Group) {
	fmt.Fprintf(w, f.either(`{"name":%s,"instance":[`, "<application><name>%s</name>"), f.text(app.Name))
	for i, fragment := range app.Instances {
		f.separate(w, i)
		_, _ = w.Write(fragment)
	}
	fmt.Fprint(w, f.either("]}", "</application>"))
}

func (f Format) separate(w io.Writer, index int) {
	if f == JSON && index > 0 {
		fmt.Fprint(w, ",")
	}
}

// A Tally counts instances by status.
type Tally map[string]int

// Hash returns the tally as Eureka's apps__hashcode.
func (t Tally) Hash() string {
	var hash []byte
	for _, status := range Statuses {
		if n := t[status]; n > 0 {
			hash = fmt.Appendf(hash, "%s_%d_", status, n)
		}
	}
	return string(hash)
}

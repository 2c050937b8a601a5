package client

import (
	"bytes"
	"cmp"
	"io"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/httpapi"
)

type formField struct{ name, value string }

type formFile struct {
	field string
	httpapi.File
}

// Form adds a field to the body, which is URL-encoded unless it has files too.
func (r *Request) Form(name, value string) { r.fields = append(r.fields, formField{name, value}) }

// File adds a file to a multipart body. Its content is read as it is sent, so
// memory does not grow with its size, and a call that has begun to send a large
// one is not retried. A file without a name is named after the field.
func (r *Request) File(field string, file httpapi.File) {
	switch {
	case file.Content == nil:
		r.fail("file %q has no Content", field)
	case !httpguts.ValidHeaderFieldValue(file.Name) || !httpguts.ValidHeaderFieldValue(file.ContentType):
		r.fail("file %q has a control character in its name or type", field)
	}
	r.files = append(r.files, formFile{field, file})
}

// writeMultipart splices the files' readers between the pieces of framing, which
// takes no pipe and no goroutine. Fields come first, for servers that stream.
func (r *Request) writeMultipart(req *http.Request) {
	var (
		framing bytes.Buffer // writing to it cannot fail
		pieces  []io.Reader
	)
	cut := func() {
		pieces = append(pieces, strings.NewReader(framing.String()))
		framing.Reset()
	}
	w := multipart.NewWriter(&framing)
	for _, field := range r.fields {
		_ = w.WriteField(field.name, field.value)
	}
	for _, file := range r.files {
		_, _ = w.CreatePart(textproto.MIMEHeader{
			"Content-Disposition": {multipart.FileContentDisposition(file.field, cmp.Or(file.Name, file.field))},
			"Content-Type":        {cmp.Or(file.ContentType, "application/octet-stream")},
		})
		cut()
		pieces = append(pieces, file.Content)
	}
	_ = w.Close()
	cut()

	r.setBody(w.FormDataContentType(), nil)
	req.ContentLength = totalLength(pieces)
	req.Body = io.NopCloser(io.MultiReader(pieces...))
}

// totalLength returns -1 unless every piece is in memory.
func totalLength(pieces []io.Reader) (total int64) {
	for _, piece := range pieces {
		switch piece := piece.(type) {
		case *strings.Reader:
			total += int64(piece.Len())
		case *bytes.Reader:
			total += int64(piece.Len())
		case *bytes.Buffer:
			total += int64(piece.Len())
		default:
			return -1
		}
	}
	return total
}

package httpapi

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strings"
)

// A File is one file of a multipart upload, as a client sends it and as a
// handler gets it.
type File struct {
	// Name is the sender's name for the file. A handler gets it without any
	// directories, and empty in place of "." or "..".
	Name string
	// ContentType is application/octet-stream if a client leaves it empty.
	ContentType string
	// Content is read once and is not closed. In a handler it is valid until
	// the handler returns.
	Content io.Reader
}

const (
	multipartForm = "multipart/form-data"
	encodedForm   = "application/x-www-form-urlencoded"

	// uploadMemory is how much of a request's files is held in memory. The
	// rest waits in temporary files.
	uploadMemory = 1 << 20
)

// StreamFile returns a required file whose Content reads straight from the
// connection. The parts before it are skipped, so it is for requests in which
// no other field or file matters. If the form has been read already, to look for a
// parameter, StreamFile is the same as [Params.File].
func (p *Params) StreamFile(name string) File {
	if p.form != nil {
		return p.File(name)
	}
	p.form = new(form) // no field can be read after this
	for parts := p.openParts(); p.err == nil; {
		part, err := parts.NextPart()
		switch {
		case err == io.EOF: // a wrapped EOF is a body that was truncated
			Param{p: p, place: inFile, name: name}.missing()
		case err != nil:
			p.Fail(readError(err))
		case part.FormName() == name:
			return newFile(part.FileName(), part.Header, upload{part})
		}
	}
	return File{}
}

// upload marks the errors of reading a part as the caller's, so that a handler
// can simply return them.
type upload struct{ part io.Reader }

func (u upload) Read(b []byte) (int, error) {
	n, err := u.part.Read(b)
	if err != nil && !errors.Is(err, io.EOF) {
		err = readError(err)
	}
	return n, err
}

// File returns a required file. See [Params.Files].
func (p *Params) File(name string) File {
	if file := p.OptionalFile(name); file != nil {
		return *file
	}
	Param{p: p, place: inFile, name: name}.missing()
	return File{}
}

// OptionalFile returns a file, or nil if none was sent. See [Params.Files].
func (p *Params) OptionalFile(name string) *File {
	if files := p.Files(name); len(files) > 0 {
		return &files[0]
	}
	return nil
}

// Files returns the files sent under one name. Since parts can come in any
// order, the whole upload is received first, into temporary files that are
// removed when the handler returns. A part without a file name, such as the JSON for
// a @RequestPart, comes last, and has no Name or ContentType.
func (p *Params) Files(name string) []File {
	p.requireForm()
	form := p.readForm()
	if form.parts == nil {
		return nil
	}
	var files []File
	for _, header := range form.parts.File[name] {
		content, err := header.Open()
		if err != nil {
			p.Fail(fmt.Errorf("opening an upload: %w", err))
			return nil
		}
		form.opened = append(form.opened, content)
		files = append(files, newFile(header.Filename, header.Header, content))
	}
	for _, text := range form.parts.Value[name] {
		if text != "" { // which a browser sends if no file was chosen
			files = append(files, File{Content: strings.NewReader(text)})
		}
	}
	return files
}

func newFile(name string, header textproto.MIMEHeader, content io.Reader) File {
	name = name[strings.LastIndexAny(name, `/\`)+1:]
	if name == "." || name == ".." {
		name = ""
	}
	return File{Name: name, ContentType: header.Get("Content-Type"), Content: content}
}

// openParts returns nil if it leaves the request failed.
func (p *Params) openParts() *multipart.Reader {
	mediaType, params, _ := mime.ParseMediaType(p.r.Header.Get("Content-Type"))
	if mediaType != multipartForm || params["boundary"] == "" {
		p.Fail(unsupported("Content-Type must be " + multipartForm + ", with a boundary"))
	}
	body := p.openBody(p.options.maxUpload)
	if body == nil {
		return nil
	}
	return multipart.NewReader(body, params["boundary"])
}

func (p *Params) readParts() {
	parts := p.openParts()
	if parts == nil {
		return
	}
	var err error
	p.form.parts, err = parts.ReadForm(uploadMemory)
	switch _, onDisk := errors.AsType[*fs.PathError](err); {
	case onDisk:
		p.Fail(fmt.Errorf("storing an upload: %w", err))
	case errors.Is(err, multipart.ErrMessageTooLarge):
		p.Fail(NewError(http.StatusRequestEntityTooLarge, "body_too_large", "the form has too many parts, or its fields are too large"))
	case err != nil:
		p.Fail(readError(err))
	}
}

func (p *Params) removeUploads() {
	if p.form == nil || p.form.parts == nil {
		return
	}
	for _, file := range p.form.opened {
		_ = file.Close()
	}
	_ = p.form.parts.RemoveAll()
}

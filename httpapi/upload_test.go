package httpapi_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
)

const formType = "multipart/form-data; boundary=edge"

// parts builds a multipart body from field names, file names and contents in
// turn. An empty file name makes a plain field.
func parts(triples ...string) *bytes.Buffer {
	var b bytes.Buffer
	w := multipart.NewWriter(&b)
	_ = w.SetBoundary("edge")
	for i := 0; i < len(triples); i += 3 {
		if triples[i+1] == "" {
			_ = w.WriteField(triples[i], triples[i+2])
			continue
		}
		part, _ := w.CreateFormFile(triples[i], triples[i+1])
		_, _ = io.WriteString(part, triples[i+2])
	}
	_ = w.Close()
	return &b
}

func describe(_ context.Context, f httpapi.File) (string, error) {
	n, err := io.Copy(io.Discard, f.Content)
	return fmt.Sprintf("%q %d", f.Name, n), err
}

func streamed(p *httpapi.Params) httpapi.File { return p.StreamFile("doc") }
func stored(p *httpapi.Params) httpapi.File   { return p.File("doc") }

func TestUpload(t *testing.T) {
	for name, decode := range map[string]func(*httpapi.Params) httpapi.File{"streamed": streamed, "stored": stored} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, "/", httpapi.Handle(http.StatusOK, decode, describe, httpapi.WithMaxUploadBytes(8<<10)))
			for sent, want := range map[string]string{
				"库存清单-é.bin": "库存清单-é.bin", `a"b;.txt`: `a"b;.txt`, "../../x": "x", `C:\dir\x`: "x", "..": "", "/": "",
			} {
				if _, got := s.do(http.MethodPost, "/", parts("other", "o", "1", "doc", sent, "abc"), "Content-Type", formType); got != fmt.Sprintf("%q 3", want) {
					t.Errorf("%s arrived as %s", sent, got)
				}
			}
			if _, got := s.do(http.MethodPost, "/", parts("doc", "", `{"id":1}`), "Content-Type", formType); got != `"" 8` {
				t.Errorf("a part without a file name arrived as %s", got)
			}
			for _, c := range []struct {
				body        io.Reader
				contentType string
				status      int
				want        string
			}{
				{parts("other", "o", "1"), formType, 400, `file "doc" is required`},
				{io.LimitReader(parts("doc", "d", strings.Repeat("x", 500)), 400), formType, 400, "incomplete"},
				{parts("doc", "d", strings.Repeat("x", 9<<10)), formType, 413, "8192 bytes"},
				{struct{ io.Reader }{parts("doc", "d", strings.Repeat("x", 9<<10))}, formType, 413, "8192 bytes"},
				{parts("doc", "d", "x"), "multipart/form-data", 415, "boundary"},
				{strings.NewReader("{}"), "application/json", 415, "multipart/form-data"},
			} {
				resp, _ := s.do(http.MethodPost, "/", c.body, "Content-Type", c.contentType)
				wantError(t, resp, c.status, c.want)
			}
		})
	}
}

func TestStreamedFileReachesTheHandlerBeforeItEnds(t *testing.T) {
	started := make(chan struct{})
	s := serve(t, "/", httpapi.Handle(http.StatusOK, streamed, func(ctx context.Context, f httpapi.File) (string, error) {
		close(started)
		return describe(ctx, f)
	}))
	whole := parts("doc", "d", strings.Repeat("x", 100<<10))
	r, w := io.Pipe()
	go func() {
		_, _ = w.Write(whole.Next(50 << 10))
		select {
		case <-started:
			_, _ = whole.WriteTo(w)
		case <-time.After(testkit.MaxWait):
		}
		_ = w.Close()
	}()
	if _, got := s.do(http.MethodPost, "/", r, "Content-Type", formType); got != `"d" 102400` {
		t.Errorf("got %s", got)
	}
}

func TestStoredFilesAreRemovedEvenAfterAPanic(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
	s := serve(t, "/", httpapi.Handle(http.StatusOK, stored, func(context.Context, httpapi.File) (string, error) {
		entries, _ := os.ReadDir(dir)
		panic(fmt.Sprint(len(entries), " on disk"))
	}))
	s.do(http.MethodPost, "/", parts("doc", "d", strings.Repeat("x", 2<<20)), "Content-Type", formType)
	if entries, _ := os.ReadDir(dir); len(entries) > 0 || !strings.Contains(s.log(), "1 on disk") {
		t.Errorf("%d files remain after %.40s", len(entries), s.log())
	}
}

func TestFormFieldsInEitherEncoding(t *testing.T) {
	s := serve(t, "/", httpapi.Handle(http.StatusOK, func(p *httpapi.Params) string {
		var title string
		httpapi.Bind(&title, p.Form("title"), httpapi.ParseString)
		return fmt.Sprintf("%s, %d files", title, len(p.Files("doc")))
	}, echo[string]))
	if _, got := s.do(http.MethodPost, "/", strings.NewReader("title=a+%26+b"), "Content-Type", "application/x-www-form-urlencoded"); got != "a & b, 0 files" {
		t.Errorf("got %s", got)
	}
	if _, got := s.do(http.MethodPost, "/", parts("doc", "1", "x", "doc", "2", "y", "doc", "", "", "title", "", "last"), "Content-Type", formType); got != "last, 2 files" {
		t.Errorf("got %s", got)
	}
	if _, got := s.do(http.MethodPost, "/?title=query", nil); got != "query, 0 files" {
		t.Errorf("got %s", got)
	}
	resp, _ := s.do(http.MethodPost, "/", nil)
	wantError(t, resp, http.StatusBadRequest, `form field "title" is required`)
}

func TestAQueryParameterMayBeInTheForm(t *testing.T) {
	const encoded = "application/x-www-form-urlencoded"
	s := serve(t, "/", httpapi.Handle(http.StatusOK, func(p *httpapi.Params) string {
		var title, text string
		httpapi.BindOptional(&title, p.Query("title"), httpapi.ParseString)
		if p.Request().Header.Get("Content-Type") == formType {
			content, _ := io.ReadAll(p.StreamFile("doc").Content)
			return title + " " + string(content)
		}
		others := p.QueryValues("title")
		httpapi.BindBody(&text, p)
		return fmt.Sprint(title, " ", others, " ", len(text))
	}, echo[string]))
	for _, c := range []struct {
		target, contentType string
		body                io.Reader
		want                string
	}{
		{"/?a=1", encoded, strings.NewReader("title=x&a=2"), "x map[a:[1 2]] 11"},
		{"/?title=%C3%A9", encoded + ";charset=ISO-8859-1", strings.NewReader("title=%E8&a=%E8"), "é,è map[a:[è]] 15"},
		{"/", "text/plain", strings.NewReader("title=x"), "map[] 7"},
		{"/", formType, parts("doc", "1", "content", "title", "", "last"), "last content"},
		{"/?title=url", formType, parts("doc", "1", "content"), "url content"},
	} {
		if _, got := s.do(http.MethodPost, c.target, c.body, "Content-Type", c.contentType); got != c.want {
			t.Errorf("%s as %s: got %s, want %s", c.target, c.contentType, got, c.want)
		}
	}
}

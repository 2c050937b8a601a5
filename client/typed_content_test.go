package client_test

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
)

func TestAnswersAreDecompressedAndReadInTheirCharset(t *testing.T) {
	c, _ := typedService(t, client.Service{MaxResponseBytes: 1000}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json;charset=GBK")
		w.Header().Set("Content-Encoding", "gzip")
		body := "{\"message\":\"\xd6\xd0\"}"
		switch r.URL.Path {
		case "/quotes/large":
			body += strings.Repeat(" ", 1000)
		case "/quotes/brotli":
			w.Header().Set("Content-Encoding", "br")
		case "/quotes/klingon":
			w.Header().Set("Content-Type", "application/json;charset=klingon")
		case "/quotes/missing":
			w.WriteHeader(http.StatusNotFound)
		}
		compressed := gzip.NewWriter(w)
		fmt.Fprint(compressed, body)
		_ = compressed.Close()
	})
	api, ctx := typedAPI(c, "quotes"), t.Context()
	if got, err := typedGet[struct{ Message string }](api).Call(ctx, "1"); got.Message != "中" {
		t.Errorf("as JSON: got %q, %v", got, err)
	}
	if got, err := typedGet[[]byte](api).Call(ctx, "1"); string(got) != "{\"message\":\"\xd6\xd0\"}" {
		t.Errorf("as bytes: got %q, %v", got, err)
	}
	text := typedGet[string](api)
	if got, err := text.Call(ctx, "1"); got != `{"message":"中"}` {
		t.Errorf("as text: got %q, %v", got, err)
	}
	_, err := text.Call(ctx, "missing")
	if e, ok := errors.AsType[*httpapi.Error](err); !ok || e.Message != "中" {
		t.Errorf("an error: got %v", err)
	}
	for id, want := range map[string]string{"large": client.ErrResponseTooLarge.Error(), "brotli": `"br" is not supported`, "klingon": `"klingon" is not supported`} {
		if got, err := text.Call(ctx, id); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %q, %v", id, got, err)
		}
	}
}

func TestABodyIsWrittenInTheCharsetThatItDeclares(t *testing.T) {
	c, _ := typedService(t, client.Service{}, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	post := client.NewMethod[func(*client.Request), []byte](typedAPI(c, "quotes"), "Post", "POST /", func(r *client.Request, write func(*client.Request)) {
		r.Header("Content-Type", "a/b; charset=ISO-8859-1")
		write(r)
	})
	for want, write := range map[string]func(*client.Request){
		"\xe9":     func(r *client.Request) { r.Text("é") },
		"\"\xe9\"": func(r *client.Request) { r.JSON("é") },
		"a=%E9":    func(r *client.Request) { r.Form("a", "é") },
		"é":        func(r *client.Request) { r.Bytes([]byte("é")) },
	} {
		if got, err := post.Call(t.Context(), write); string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	if _, err := post.Call(t.Context(), func(r *client.Request) { r.Text("中") }); !errors.Is(err, client.ErrArgument) {
		t.Errorf("a character outside the charset: got %v", err)
	}
}

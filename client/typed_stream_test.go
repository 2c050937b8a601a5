package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/resilience"
)

func TestAStreamThatIsNotModifiedIsEmpty(t *testing.T) {
	c, _ := typedService(t, client.Service{}, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotModified) })
	file, err := client.NewMethod[int, httpapi.Response[io.ReadCloser]](typedAPI(c, "quotes"), "File", "GET /", nil).Call(t.Context(), 0)
	if err != nil || file.Status != http.StatusNotModified || file.Body != http.NoBody {
		t.Errorf("got %+v, %v", file, err)
	}
	events, err := client.NewMethod[int, httpapi.Response[iter.Seq2[int, error]]](typedAPI(c, "quotes"), "Events", "GET /", nil).Call(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	for item, err := range events.Body {
		t.Errorf("got %v, %v", item, err)
	}
}

func TestAStreamOfStringsSkipsHeartbeats(t *testing.T) {
	c, _ := typedService(t, client.Service{}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "event:ping\n\ndata:one\n\ndata:\n\n")
	})
	events, err := client.NewMethod[int, iter.Seq2[string, error]](typedAPI(c, "quotes"), "Events", "GET /", nil).Call(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for item := range events {
		got = append(got, item)
	}
	if !slices.Equal(got, []string{"one", ""}) {
		t.Errorf("got %q", got)
	}
}

type panickingReader struct{}

func (panickingReader) Read([]byte) (int, error) { panic("broken reader") }

func TestAnUploadThatPanicsFailsOnlyItsCall(t *testing.T) {
	c, _ := typedService(t, client.Service{}, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	upload := client.NewMethod[int, struct{}](typedAPI(c, "quotes"), "Put", "POST /", func(r *client.Request, size int) {
		r.File("file", httpapi.File{Name: "a", Content: io.MultiReader(bytes.NewReader(make([]byte, size)), panickingReader{})})
	})
	for _, size := range []int{1, 1 << 20} {
		_, err := upload.Call(t.Context(), size)
		if _, ok := errors.AsType[*resilience.PanicError](err); !ok || !errors.Is(err, client.ErrRequestBody) {
			t.Errorf("after %d bytes: %v", size, err)
		}
	}
}

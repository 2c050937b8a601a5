package library_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/cmd/virga/internal/gen/internal/library"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/service/servicetest"
)

func TestStatusAndHeadersReachTheTypedClient(t *testing.T) {
	_, books := start(t, desk{})
	ctx := t.Context()
	if r, err := books.Add(ctx, "A1", nil, validBook()); err != nil || r.Status != http.StatusCreated || r.Header.Get("Location") != "/books/1" || r.Header.Get("Content-Type") != "" {
		t.Errorf("created: got %+v, %v", r, err)
	}
	for _, c := range []struct {
		id         int64
		etag, want string
	}{
		{1, `"v0"`, `200 "v1" Emma`}, {1, `"v0", W/"v1"`, `304 "v1" `}, {2, `"v0"`, "301 /books/1 "},
	} {
		r, err := books.Get(ctx, c.id, &c.etag)
		if got := fmt.Sprint(r.Status, " ", r.Header.Get("ETag")+r.Header.Get("Location"), " ", r.Body.Title); err != nil || got != c.want {
			t.Errorf("got %s, %v; want %s", got, err, c.want)
		}
	}
	_, err := books.Add(ctx, "F1", nil, validBook())
	if e, _ := errors.AsType[*httpapi.Error](err); !errors.Is(err, errShelfFull) || e.Header.Get("Retry-After") != "7" {
		t.Errorf("an error's header: got %v", err)
	}
}

func TestContentTypes(t *testing.T) {
	instance, books := start(t, desk{})
	for path, want := range map[string]string{"/report": "text/csv; charset=utf-8 é,b\n", "/sheet": "text/csv a,b\n"} {
		if resp, body := send(t, "GET", instance.URL()+path, ""); resp.Header.Get("Content-Type")+" "+body != want {
			t.Errorf("%s: got %v %q", path, resp.Header, body)
		}
	}
	report, err := books.Report(t.Context())
	sheet, sheetErr := books.Sheet(t.Context())
	if report != "é,b\n" || string(sheet) != "a,b\n" || err != nil || sheetErr != nil {
		t.Errorf("got %q, %v and %q, %v", report, err, sheet, sheetErr)
	}
}

func TestDownloads(t *testing.T) {
	instance, books := start(t, desk{})
	read := func(name string) (http.Header, string, error) {
		r, err := books.Scan(t.Context(), name)
		if err != nil {
			return nil, "", err
		}
		defer r.Body.Close()
		data, err := io.ReadAll(r.Body)
		return r.Header, string(data), err
	}
	header, data, err := read("page")
	if err != nil || data != strings.Repeat("page", 1<<20) || header.Get("Content-Type") != "application/pdf" || header.Get("Content-Disposition") == "" {
		t.Errorf("got %v, %d bytes, %v", header, len(data), err)
	}
	if _, _, err := read("unreadable"); !errors.Is(err, httpapi.NewError(http.StatusInternalServerError, "", "")) {
		t.Errorf("a source that fails at once: got %v", err)
	}
	if _, data, err := read("torn"); data != "half" || err == nil || !strings.Contains(instance.Log(), "secret") {
		t.Errorf("a source that fails later: got %q, %v", data, err)
	}
}

func TestADownloadOutlastsTheCallsTimeoutAndEndsWithItsCaller(t *testing.T) {
	t.Parallel()
	source, producer := io.Pipe()
	fleet := servicetest.New(t)
	fleet.Start(app(desk{pipe: source}))
	books := library.NewLibraryClient(fleet.Client(), library.LibraryFallback{})
	const timeout = 500 * time.Millisecond
	if err := fleet.Configure(servicetest.All, fmt.Sprint("ribbon.ReadTimeout=", timeout.Milliseconds())); err != nil {
		t.Fatal(err)
	}
	produced := make(chan error, 1)
	go func() {
		var err error
		for tick := time.Tick(timeout / 10); err == nil; <-tick {
			_, err = io.WriteString(producer, "x")
		}
		produced <- err
	}()
	r, err := books.Scan(t.Context(), "slow")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadFull(r.Body, make([]byte, 25)); err != nil {
		t.Error(err)
	}
	_ = r.Body.Close()
	if err := <-produced; !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("the producer got %v", err)
	}
}

// drain returns what events yields before its end or its error.
func drain[T any](events iter.Seq2[T, error], err error) (items []T, _ error) {
	if err != nil {
		return nil, err
	}
	for item, err := range events {
		if err != nil {
			return items, err
		}
		items = append(items, item)
	}
	return items, nil
}

func TestEvents(t *testing.T) {
	instance, books := start(t, desk{})
	resp, body := send(t, "GET", instance.URL()+"/loans/Jane", "")
	if resp.Header.Get("Content-Type") != "text/event-stream" || body != "id: 1\nevent: lent\ndata: {\"name\":\"Jane\"}\n\n" {
		t.Errorf("got %v %q", resp.Header, body)
	}
	internal := httpapi.NewError(http.StatusInternalServerError, "", "")
	for name, want := range map[string]error{"Jane": nil, "full": errShelfFull, "broken": internal, "forged": internal, "panic": io.ErrUnexpectedEOF} {
		loans, err := drain(books.Loans(t.Context(), name))
		if !errors.Is(err, want) || strings.Contains(fmt.Sprint(err), "secret") || !slices.Equal(loans, []loan{{ID: "1", Name: "lent", Data: library.Author{Name: name}}}) {
			t.Errorf("%s: got %v, %v", name, loans, err)
		}
	}
	if _, err := books.Loans(t.Context(), "refused"); !errors.Is(err, errShelfFull) {
		t.Errorf("got %v", err)
	}
	lines := []string{"", " a", "two\nlines\n", "\n\nevent: error\ndata: {\"status\":500}", ":"}
	if got, err := drain(books.Echo(t.Context(), lines)); err != nil || !slices.Equal(got, lines) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnEndlessStreamEndsWithItsCallerOrItsService(t *testing.T) {
	d := desk{ended: make(chan struct{}, 2)}
	instance, books := start(t, d)
	events, err := books.Loans(t.Context(), "endless")
	if err != nil {
		t.Fatal(err)
	}
	for range events {
		break
	}
	<-d.ended
	if _, err := drain(events, nil); err == nil {
		t.Error("the stream was read twice")
	}

	events, err = books.Loans(t.Context(), "endless")
	instance.Stop()
	if _, err := drain(events, err); !errors.Is(err, httpapi.NewError(http.StatusServiceUnavailable, "draining", "")) {
		t.Errorf("got %v", err)
	}
	if log := instance.Log(); strings.Contains(log, "ERROR") {
		t.Errorf("the log has an error:\n%s", log)
	}
}

func TestAStreamIsRetriedElsewhereAndFallsBack(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	instances := fleet.StartN(2, app(desk{}))
	books := library.NewLibraryClient(fleet.Client(), library.LibraryFallback{
		Loans: func(_ context.Context, _ string, cause error) (iter.Seq2[loan, error], error) {
			_, ok := errors.AsType[*client.Error](cause)
			return func(yield func(loan, error) bool) { yield(loan{Name: fmt.Sprint("fallback ", ok)}, nil) }, nil
		},
	})
	for i, want := range []string{"lent", "fallback true"} {
		instances[i].Fail(http.StatusServiceUnavailable)
		for range 4 {
			if loans, err := drain(books.Loans(t.Context(), "Jane")); err != nil || len(loans) != 1 || loans[0].Name != want {
				t.Fatalf("got %v, %v; want %s", loans, err, want)
			}
		}
	}
}

func TestAServiceChoosesItsErrorFormatOnce(t *testing.T) {
	t.Parallel()
	fleet, own := servicetest.New(t), app(desk{})
	own.Name, own.ErrorFormat = "own", func(r *http.Request, e *httpapi.Error) (string, any) {
		return "application/json", map[string]any{"msg": e.Error(), "method": r.Method}
	}
	problems, custom := fleet.Start(app(desk{}), "spring.mvc.problemdetails.enabled=true"), fleet.Start(own)
	for _, c := range []struct{ url, timeout, want string }{
		{problems.URL() + "/nowhere?token=1", "", `application/problem+json {"type":"about:blank","title":"Not Found","status":404,"instance":"/nowhere"}`},
		{problems.URL() + "/report", "0", `application/problem+json {"type":"about:blank","title":"Gateway Timeout","status":504,"detail":"the request was not started: expired","instance":"/report","code":"expired"}`},
		{custom.URL() + "/nowhere", "", `application/json {"method":"GET","msg":"404 Not Found"}`},
		{custom.URL() + "/scans/unreadable", "", `application/json {"method":"GET","msg":"500 Internal Server Error"}`},
	} {
		resp, body := send(t, "GET", c.url, "", httpapi.TimeoutHeader, c.timeout)
		if got := resp.Header.Get("Content-Type") + " " + strings.TrimSpace(body); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
	_, err := library.NewLibraryClient(fleet.Client(), library.LibraryFallback{}).Add(t.Context(), "a", nil, validBook())
	if len(httpapi.InvalidFields(err)) != 1 {
		t.Errorf("the typed client got %v", err)
	}
	if _, body := problems.Get("/v3/api-docs"); !strings.Contains(body, `"application/problem+json"`) || !strings.Contains(body, `"instance"`) {
		t.Errorf("the document does not have the format: %s", body)
	}
}

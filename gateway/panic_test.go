package gateway_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/virga/virga/gateway"
)

func TestFiltersPanicIsAnsweredWithOnlyTheGatewaysHeaders(t *testing.T) {
	t.Parallel()
	opts, done := results()
	opts.Filters.BeforeResponse = []gateway.Filter{func(x *gateway.Exchange) error {
		x.Header().Set("Set-Cookie", "session=1")
		panic("a test's panic")
	}}
	r := newRig(t).echoes("shop").start(settings{CORS: gateway.CORS{Origins: []string{"https://shop.example"}}}, opts)
	a := r.send(http.MethodPost, "/shop/a", "body", "Origin: https://shop.example")
	equal(t, "status", a.StatusCode, http.StatusInternalServerError)
	wantHeaders(t, a.Header, headers{"Set-Cookie": "", "Access-Control-Allow-Origin": "https://shop.example"})
	equal(t, "result", receive(t, "the request to end", done).Status, http.StatusInternalServerError)
}

func TestBrokenResponseResetsAnHTTP10Client(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.backend("shop", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "the first half")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	conn := r.startOn(plainServer, settings{}).dial()
	fmt.Fprint(conn, "GET /shop/a HTTP/1.0\r\n\r\n")
	if all, err := io.ReadAll(conn); err == nil {
		t.Errorf("got %q and no error", all)
	}
}

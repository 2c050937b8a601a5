package service_test

import (
	"fmt"
	"net/http"
	"testing"
)

func TestPathsAreServedAsSpringDoes(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /items/{name}", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "[%s]", r.PathValue("name")) })
	mux.HandleFunc("GET /items/go", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.FormValue("to"), http.StatusFound)
	})
	mux.Handle("GET /folder/", text("index"))
	svc := launch(t, ledger(mux), "--server.servlet.context-path=/shop")
	svc.expect(t, "GET /shop/items/a%2Fb;jsessionid=0AF1", 200, "[a/b]")
	svc.expect(t, "GET /shop/items/a%3Bjsessionid=0AF1", 200, "[a;jsessionid=0AF1]")
	svc.expect(t, "GET /shop/items;jsessionid=0AF1/a", 404, `{"status":404,"error":"Not Found"}`)
	svc.expect(t, "PUT /shop/items/a", 405, `{"status":405,"error":"Method Not Allowed"}`)
	svc.expect(t, "OPTIONS /shop/nothing", 404, "")

	for _, c := range []struct{ method, target, header, want string }{
		{"OPTIONS", "/items/a", "Allow", "200 GET, HEAD, OPTIONS"},
		{"GET", "/folder", "Location", "307 /shop/folder/"},
		{"GET", "/items/go?to=next", "Location", "302 /shop/items/next"},
		{"GET", "/items/go?to=/shopping", "Location", "302 /shop/shopping"},
		{"GET", "/items/go?to=/shop/items/a", "Location", "302 /shop/items/a"},
		{"GET", "/items/go?to=//127.0.0.1/a", "Location", "302 //127.0.0.1/a"},
		{"GET", "/items/go?to=http://127.0.0.1/a", "Location", "302 http://127.0.0.1/a"},
	} {
		req, err := http.NewRequestWithContext(t.Context(), c.method, "http://"+svc.Addr()+"/shop"+c.target, nil)
		if err != nil {
			t.Fatal(err)
		}
		resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		if got := fmt.Sprint(resp.StatusCode, " ", resp.Header.Get(c.header)); got != c.want {
			t.Errorf("%s %s: got %s, want %s", c.method, c.target, got, c.want)
		}
	}
}

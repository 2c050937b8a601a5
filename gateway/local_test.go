package gateway_test

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/internal/test/testkit"
)

func TestLocalRoutesGetEveryEdgeDuty(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.Handle("/", echo("local"))
	mux.HandleFunc("/inner/panic", func(http.ResponseWriter, *http.Request) { panic("oops") })
	mux.HandleFunc("/inner/login", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Set-Cookie", "session=1")
		w.WriteHeader(http.StatusAccepted)
	})
	r := newRig(t).start(gateway.Settings{
		Routes: []gateway.Route{
			{ID: "local", Path: "/loc/**", URL: "forward:/inner", MaxBodyBytes: 10},
			{ID: "open", Path: "/open/**", URL: "forward:/"},
		},
		Auth:      gateway.Auth{Users: []gateway.User{{Name: "ann", Password: "pw"}}, Rules: []gateway.Rule{{Path: "/open/**", Public: true}}},
		CORS:      gateway.CORS{Origins: []string{"https://shop.example"}},
		AccessLog: true,
	}, gateway.Options{Local: mux, Filters: gateway.Filters{AfterRouting: []gateway.Filter{func(x *gateway.Exchange) error {
		x.Outbound.Header.Set("X-Route", x.Route.ID)
		return nil
	}}}})
	ann := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("ann:pw"))

	got := r.send("POST", "/loc/a%2Fb?q=1", "hello", ann, "X-Verified-Subject: root", "Cookie: a=1", "Origin: https://shop.example")
	if h := got.seen.Header; got.where() != "local /inner/a%2Fb?q=1" || got.seen.Body != "hello" || got.seen.Host != "shop.example" ||
		strings.Join(h[gateway.SubjectHeader], ",") != "ann" || h.Get("Cookie") != "a=1" || h.Get("X-Route") != "local" ||
		got.Header.Get("Access-Control-Allow-Origin") != "https://shop.example" {
		t.Errorf("the handler saw %+v, and the client %v", got.seen, got.Header)
	}
	if got := r.send("GET", "/open/a", "", "X-Verified-Subject: root"); got.where() != "local /a" || got.seen.Header[gateway.SubjectHeader] != nil {
		t.Errorf("without credentials the handler saw %+v", got.seen)
	}
	if got := r.send("GET", "/loc/login", "", ann); got.StatusCode != http.StatusAccepted || got.Header.Get("Set-Cookie") != "session=1" {
		t.Errorf("login: %d %v", got.StatusCode, got.Header)
	}
	for _, c := range []struct{ path, body, credentials, want string }{
		{"/loc/a", "", "X-Verified-Subject: root", "401"},
		{"/loc/a", "more than ten bytes", ann, "413"},
		{"/loc/panic", "", ann, "500"},
		{"/open/../loc/a", "", ann, "400"},
		{"/open/debug/vars", "", ann, "404"},
		{"/inner/a", "", ann, "404"},
	} {
		if got := r.send("POST", c.path, c.body, c.credentials).where(); got != c.want {
			t.Errorf("%s: got %s, want %s", c.path, got, c.want)
		}
	}
	for _, line := range []string{"path=/loc/login status=202 bytes=0", "path=/loc/panic status=500"} {
		testkit.Eventually(t, "the access log to have "+line, func() bool { return strings.Contains(r.log.String(), line) })
	}
}

func TestALocalRouteCanBeAWebSocket(t *testing.T) {
	t.Parallel()
	r := newRig(t).start(gateway.Settings{Routes: []gateway.Route{{ID: "ws", URL: "forward:/"}}}, gateway.Options{
		Local: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if conn, err := websocket.Accept(w, r, nil); err == nil {
				_ = conn.Write(r.Context(), websocket.MessageText, []byte(r.URL.Path))
				_ = conn.CloseNow()
			}
		}),
	})
	conn, _, err := websocket.Dial(t.Context(), r.server.URL+"/ws/chat", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.CloseNow() }()
	if _, text, err := conn.Read(t.Context()); string(text) != "/chat" {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestALocalRouteNeedsAHandler(t *testing.T) {
	t.Parallel()
	r, s := newRig(t).start(gateway.Settings{}), gateway.Settings{Routes: []gateway.Route{{ID: "a", URL: "forward:/a"}}}
	_, err := gateway.New(r.client, s, gateway.Options{})
	if updateErr := r.Update(s); !errors.Is(err, gateway.ErrNoLocalHandler) || !errors.Is(updateErr, gateway.ErrNoLocalHandler) {
		t.Errorf("New: %v; Update: %v", err, updateErr)
	}
}

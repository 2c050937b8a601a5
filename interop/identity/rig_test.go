// Package identity compares a virga service with Spring Security's resource server.
package identity

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/auth/resourceserver"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
	"github.com/virga/virga/service/servicetest"
)

// app has the routes and the rules of the Java program.
func app() service.App {
	return service.App{
		Name: "ledger", Modules: []service.Module{resourceserver.Module()},
		Build: func(*service.Service) (http.Handler, error) {
			caller := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if id := auth.Caller(r.Context()); id != nil {
					fmt.Fprint(w, id.Subject)
				} else {
					fmt.Fprint(w, "nobody")
				}
			})
			mux := http.NewServeMux()
			mux.Handle("GET /open", auth.Public(caller))
			mux.Handle("GET /me", caller)
			mux.Handle("GET /read", auth.Require(caller, auth.AnyScope("read")))
			mux.Handle("GET /admin", auth.Require(caller, auth.AnyRole("ADMIN")))
			return mux, nil
		},
	}
}

// A server is one configuration, and the requests to send to it.
type server struct {
	name string
	keys []string // under spring.security.oauth2.resourceserver
	// prepare, unless nil, runs before the requests.
	prepare func()
	checks  []check
}

// A check is a request, and the answer that virga gives. Spring must give the same,
// unless inSpring says otherwise.
type check struct {
	name, request string
	header        func() []string // the values of Authorization
	want          string
	inSpring      string
}

// compare runs the servers in virga and in one JVM, and makes their checks.
func compare(t *testing.T, g spring.Generation, servers []server) {
	t.Helper()
	fleet := servicetest.New(t)
	var args, goURLs, javaURLs []string
	for _, s := range servers {
		port := strconv.Itoa(testkit.FreePort(t))
		args = append(args, "and", "--server.address=127.0.0.1", "--server.port="+port, "--spring.main.banner-mode=off")
		var keys []string
		for _, key := range s.keys {
			key = "spring.security.oauth2.resourceserver." + key
			keys, args = append(keys, key), append(args, "--"+key)
		}
		goURLs, javaURLs = append(goURLs, fleet.Start(app(), keys...).URL()), append(javaURLs, "http://127.0.0.1:"+port)
	}
	spring.Run(t, g.Command(t, "app", args[1:]...), "All servers are running")

	for i, s := range servers {
		if s.prepare != nil {
			s.prepare()
		}
		for _, c := range s.checks {
			wantInSpring := cmp.Or(c.inSpring, c.want)
			if ours, theirs := c.send(t, goURLs[i]), c.send(t, javaURLs[i]); ours != c.want || theirs != wantInSpring {
				t.Errorf("%s, %s, %s:\nvirga  %q, want %q\nSpring %q, want %q", s.name, c.name, c.request, ours, c.want, theirs, wantInSpring)
			}
		}
	}
}

var challenge = regexp.MustCompile(`^(Bearer)(?:( )error="(\w+)")?`)

// send returns the status, followed by the body of a 200 or by the challenge's scheme and error.
func (c check) send(t *testing.T, url string) string {
	t.Helper()
	method, path, _ := strings.Cut(c.request, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, url+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	if c.header != nil {
		req.Header["Authorization"] = c.header()
	}
	if c.name == "preflight" {
		req.Header.Set("Origin", "https://shop.example")
		req.Header.Set("Access-Control-Request-Method", http.MethodGet)
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	detail := ""
	if m := challenge.FindStringSubmatch(resp.Header.Get("WWW-Authenticate")); m != nil {
		detail = strings.Join(m[1:], "")
	} else if resp.StatusCode == http.StatusOK {
		body, _ := io.ReadAll(resp.Body)
		detail = string(body)
	}
	return strings.TrimSpace(strconv.Itoa(resp.StatusCode) + " " + detail)
}

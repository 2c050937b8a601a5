package nacosapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var get = Request{Method: http.MethodGet, Path: "v1/x"}

func open(t *testing.T, s Server, handlers ...http.HandlerFunc) *Client {
	t.Helper()
	for _, handler := range handlers {
		node := httptest.NewServer(handler)
		t.Cleanup(node.Close)
		s.Addrs = append(s.Addrs, node.URL)
	}
	s.Timeout = time.Minute
	c, err := Open(s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestAddresses(t *testing.T) {
	for addr, want := range map[string]string{
		"nacos": "http://nacos:8848", "nacos:1/": "http://nacos:1", "https://[::1]/registry": "https://[::1]:8848/registry",
		"": "", "nacos:0": "", "ftp://nacos": "", "ops:hunter2@nacos": "", "nacos?a=b": "",
	} {
		u, err := ParseAddr(" " + addr + " ")
		if err == nil && u.String() != want || err != nil && (want != "" || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("ParseAddr(%q) = %v, %v; want %q", addr, u, err, want)
		}
	}
}

func TestAFailingNodeIsLeft(t *testing.T) {
	var failures atomic.Int64
	c := open(t, Server{}, func(w http.ResponseWriter, _ *http.Request) {
		failures.Add(1)
		http.Error(w, "server is DOWN now", http.StatusServiceUnavailable)
	}, func(http.ResponseWriter, *http.Request) {})
	c.current.Store(0)
	for range 3 {
		if _, err := c.Do(t.Context(), get); err != nil {
			t.Fatal(err)
		}
	}
	if n := failures.Load(); n != 1 {
		t.Errorf("the failing node was asked %d times", n)
	}
}

func TestOneLoginServesAllCallsUntilItsTokenExpires(t *testing.T) {
	var logins, valid atomic.Int64
	c := open(t, Server{Username: "ops", Password: "a&b=c"}, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/nacos/v1/auth/login" && r.PostFormValue("password") == "a&b=c":
			valid.Store(logins.Add(1))
			fmt.Fprintf(w, `{"accessToken": "%d"}`, valid.Load())
		case r.Header.Get("Authorization") != fmt.Sprint("Bearer ", valid.Load()):
			http.Error(w, `{"message": "token expired!"}`, http.StatusForbidden)
		}
	})
	for round := int64(1); round <= 2; round++ {
		valid.Store(-1)
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() {
				if _, err := c.Do(t.Context(), get); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		if n := logins.Load(); n != round {
			t.Errorf("%d logins, want %d", n, round)
		}
	}
}

func TestCredentialsFollowNoRedirect(t *testing.T) {
	c := open(t, Server{Username: "ops", Password: "hunter2"}, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/nacos/v1/auth/login":
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		case "/elsewhere":
			t.Error("the redirect was followed")
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	})
	if _, err := c.Do(t.Context(), get); err == nil || !strings.Contains(err.Error(), "log in as ops: status 307") {
		t.Errorf("error = %v", err)
	}
}

package loadbalancer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// A view is what must be the same in the requests that the backends got.
type view func([]request) string

// order names the backends A, B and so on, as they first appear.
func order(seen []request) string {
	var names []string
	var text strings.Builder
	for _, r := range seen {
		if !slices.Contains(names, r.backend) {
			names = append(names, r.backend)
		}
		text.WriteByte('A' + byte(slices.Index(names, r.backend)))
	}
	return text.String()
}

// shares gives each backend's name once for each request.
func shares(seen []request) string {
	var names []string
	for _, r := range seen {
		names = append(names, r.backend)
	}
	slices.Sort(names)
	return strings.Join(names, "")
}

func backendCount(seen []request) string {
	return fmt.Sprint(len(slices.Compact([]byte(shares(seen)))), " backends")
}

// lines gives each request's method and target, the values of the headers, and the
// length of its body after decompression.
func lines(headers ...string) view {
	return func(seen []request) string {
		var all []string
		for _, r := range seen {
			fields := []string{r.Method, r.RequestURI}
			for _, name := range headers {
				fields = append(fields, "["+strings.Join(r.Header.Values(name), ", ")+"]")
			}
			if r.body != "" {
				fields = append(fields, fmt.Sprint(len(r.body)))
			}
			all = append(all, strings.Join(fields, " "))
		}
		return strings.Join(all, "; ")
	}
}

func (w twins) compareCalls(t *testing.T) {
	text := func(length int) string { return `"` + strings.Repeat("x", length-2) + `"` }
	secret := map[string]string{"Authorization": "Bearer secret", "X-Api-Key": "key"}
	credentials := lines("Authorization", "X-Api-Key")
	for _, c := range []struct {
		name  string
		call  call
		times int
		view  view
		want  string
		// spring is what Spring does where virga departs from it, as the docs list.
		spring string
	}{
		{name: "the registry comes before fixed instances", call: call{Service: "registered"}, times: 2, view: shares, want: "rr: ok"},
		{name: "subset", call: call{Service: "subset"}, times: 12, view: backendCount, want: "2 backends: ok"},
		{name: "zone", call: call{Service: "zoned"}, times: 4, view: shares, want: "aaaa: ok"},
		{name: "weights", call: call{Service: "weighted"}, times: 12, view: shares, want: "aaaaaabbcccc: ok"},
		{name: "same instance", call: call{Service: "same"}, times: 5, view: order, want: "AAAAA: ok"},
		{name: "hint", call: call{Service: "hinted"}, times: 3, view: shares, want: "aaa: ok"},
		{name: "hint header", call: call{Service: "hinted", Header: map[string]string{"X-Colour": "green"}}, times: 3, view: shares, want: "bbb: ok"},
		{name: "unknown hint", call: call{Service: "hinted", Header: map[string]string{"X-Colour": "red"}}, times: 30, view: backendCount, want: "3 backends: ok"},
		{name: "sticky", call: call{Service: "sticky", Header: map[string]string{"Cookie": "node=third"}, Raw: true}, times: 3, view: shares, want: "ccc: ok"},
		{name: "stale cookie", call: call{Service: "sticky", Header: map[string]string{"Cookie": "node=gone"}, Raw: true}, times: 30, view: backendCount, want: "3 backends: ok"},
		{name: "sticky typed call", call: call{Service: "sticky", Header: map[string]string{"Cookie": "node=third"}}, times: 3, view: shares, want: "ccc: ok", spring: "abc: ok"},
		{name: "instance cookie", call: call{Service: "sticky", Raw: true}, times: 3, view: namesItsBackend, want: "true: ok"},
		{name: "health check", call: call{Service: "checked"}, times: 4, view: shares, want: "bbbb: ok"},
		{name: "health check path", call: call{Service: "checked-elsewhere"}, times: 4, view: shares, want: "cccc: ok"},

		{name: "default retries", call: call{Service: "plain", Path: "500"}, view: order, want: "AB: failed"},
		{name: "retry counts", call: call{Service: "retried", Path: "409"}, view: order, want: "AAABBB: failed"},
		{name: "a client's statuses replace the global ones", call: call{Service: "retried", Path: "500"}, view: order, want: "A: failed"},
		{name: "no retry of a write", call: call{Service: "plain", Path: "500", Body: "1"}, view: order, want: "A: failed"},
		{name: "retry of a write", call: call{Service: "retried-writes", Path: "500", Body: "1"}, view: order, want: "AB: failed"},
		{name: "503", call: call{Service: "plain", Path: "503"}, view: order, want: "AB: failed", spring: "A: failed"},
		{name: "read timeout", call: call{Service: "quick", Path: "slow"}, view: order, want: "AB: failed"},

		{name: "defaults", call: call{Service: "headed"}, view: lines("Authorization"), want: "GET /200?tenant=shop [Bearer secret]: ok"},
		{name: "compressed answer", call: call{Service: "plain"}, view: lines("Accept-Encoding"), want: "GET /200 [gzip, deflate]: ok"},
		{name: "small body", call: call{Service: "plain", Body: text(100)}, view: lines("Content-Encoding"), want: "POST /200 [] 100: ok"},
		{name: "large body", call: call{Service: "plain", Body: text(101)}, view: lines("Content-Encoding"),
			want: "POST /200 [gzip] 101: ok", spring: "POST /200 [gzip, deflate] 101: ok"},

		{name: "redirect", call: call{Service: "plain", Path: "302-here", Header: secret}, view: credentials,
			want: "GET /302-here [Bearer secret] [key]; GET /200 [Bearer secret] [key]: ok"},
		{name: "redirects off", call: call{Service: "unredirected", Path: "302-here"}, view: lines(), want: "GET /302-here: failed"},
		{name: "redirect to another host", call: call{Service: "redirected", Path: "307-c", Header: secret}, view: credentials,
			want:   "GET /307-c [Bearer secret] [key]; GET /200 [] []: ok",
			spring: "GET /307-c [Bearer secret] [key]; GET /200 [] [key]: ok"},
		{name: "redirect to another host without the key", call: call{Service: "plain", Path: "302-c"}, view: lines(),
			want: "GET /302-c: failed", spring: "GET /302-c; GET /200: ok"},
		{name: "303 of a write", call: call{Service: "plain", Path: "303-here", Body: "1"}, view: lines(), want: "POST /303-here 1: failed"},
		{name: "302 of a write", call: call{Service: "plain", Path: "302-here", Body: "1"}, view: lines(), want: "POST /302-here 1: failed"},
		{name: "307 of a write", call: call{Service: "plain", Path: "307-here", Body: "1"}, view: lines(), want: "POST /307-here 1: failed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.call.Path = cmp.Or(c.call.Path, "200")
			observe := func(caller string) string {
				var answers []string
				for range max(c.times, 1) {
					answers = append(answers, w.ask(t, caller, c.call))
				}
				return c.view(w.backends.take()) + ": " + strings.Join(slices.Compact(answers), ", ")
			}
			if got, want := observe(w.java), cmp.Or(c.spring, c.want); got != want {
				t.Errorf("Spring: got %q, want %q", got, want)
			}
			if got := observe(w.virga); got != c.want {
				t.Errorf("virga: got %q, want %q", got, c.want)
			}
		})
	}
}

func namesItsBackend(seen []request) string {
	ids := map[string]string{"a": "first", "b": "second", "c": "third"}
	return fmt.Sprint(len(seen) > 0 && !slices.ContainsFunc(seen, func(r request) bool { return r.Header.Get("Cookie") != "node="+ids[r.backend] }))
}

package client

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func FuzzTypedPathKeepsItsShape(f *testing.F) {
	f.Add("/a/{id}/größe%2F", "x/../?y#")
	f.Add("/{id}.json", "%2e")
	f.Add("/{a}{", "")
	f.Fuzz(func(t *testing.T, route, value string) {
		template, err := parsePathTemplate(route)
		if err != nil || template.endsInRest {
			return
		}
		r := newRequest(template)
		for _, name := range template.names {
			r.Path(name, value)
		}
		req := &r.request
		if r.build(http.MethodGet) != nil {
			return
		}
		sent := req.URL.RequestURI()
		read, err := url.ParseRequestURI(sent)
		if err != nil || read.Path != req.URL.Path || strings.Count(sent, "/") != strings.Count(strings.Join(template.literals, ""), "/") {
			t.Fatalf("%q with %q was sent as %q: %v", route, value, sent, err)
		}
	})
}

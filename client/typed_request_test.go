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
		r := &Request{route: template, header: http.Header{}, variables: make([]string, len(template.names))}
		for _, name := range template.names {
			r.Path(name, value)
		}
		req, err := r.build(http.MethodGet)
		if err != nil {
			return
		}
		sent := req.URL.RequestURI()
		read, err := url.ParseRequestURI(sent)
		if err != nil || read.Path != req.URL.Path || strings.Count(sent, "/") != strings.Count(strings.Join(template.literals, ""), "/") {
			t.Fatalf("%q with %q was sent as %q: %v", route, value, sent, err)
		}
	})
}

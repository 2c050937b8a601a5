package client

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/virga/virga/lb"
)

// Affinity lets a request's headers say which instances it prefers. If none of
// those works, another gets the request.
type Affinity struct {
	// Hint prefers the instances whose metadata "hint" has this value.
	Hint string
	// HintHeader names a header whose value, if a request has it, replaces Hint.
	HintHeader string
	// Cookie names a cookie whose value is the ID of the instance to prefer.
	Cookie string
	// SendCookie names a cookie that is set, in each request, to the ID of the
	// instance that gets it. The instance can return it to start a sticky session.
	SendCookie string
}

func (f *Affinity) check() error {
	for _, name := range []string{f.HintHeader, f.Cookie, f.SendCookie} {
		if name != "" && !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("%q is not a valid name for a header or a cookie", name)
		}
	}
	return nil
}

// steer adds what a request's header prefers to choice. What [Steer] has set comes first.
func (f *Affinity) steer(choice *lb.Request, header http.Header) {
	const hintKey = "hint"
	if hint := cmp.Or(header.Get(f.HintHeader), f.Hint); hint != "" {
		prefer := map[string]string{hintKey: hint}
		maps.Copy(prefer, choice.Prefer)
		choice.Prefer = prefer
	}
	req := http.Request{Header: header}
	if cookie, err := req.Cookie(f.Cookie); err == nil {
		choice.Instance = cmp.Or(choice.Instance, cookie.Value)
	}
}

// setCookie replaces one cookie of a request's header, and keeps the bytes of the
// others. A value that a cookie cannot hold is left out.
func setCookie(h http.Header, name, value string) {
	var pairs []string
	for pair := range strings.SplitSeq(strings.Join(h["Cookie"], ";"), ";") {
		if pair = strings.TrimSpace(pair); pair != "" && !strings.HasPrefix(pair, name+"=") {
			pairs = append(pairs, pair)
		}
	}
	if cookie := (&http.Cookie{Name: name, Value: value}); cookie.Valid() == nil { //nolint:gosec // a request's cookie has no attributes
		pairs = append(pairs, cookie.String())
	}
	delete(h, "Cookie")
	if len(pairs) > 0 {
		h["Cookie"] = []string{strings.Join(pairs, "; ")}
	}
}

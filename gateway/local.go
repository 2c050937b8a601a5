package gateway

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/virga/virga/auth"
)

// forwardScheme starts the URL of a route that Options.Local serves.
const forwardScheme = "forward:"

// ErrNoLocalHandler is wrapped by the error for a forward: route when
// [Options].Local is nil.
var ErrNoLocalHandler = errors.New("a forward: route needs a handler of your own; set gateway.Options.Local, in a program made with zuul.App")

// serveLocal turns Outbound into a server request, and passes it to the local handler.
func (g *Gateway) serveLocal(x *Exchange) error {
	in, out := x.Request, x.Outbound
	target, err := url.ParseRequestURI(x.mapping.path)
	if err != nil {
		return errBadPath
	}
	target.RawQuery = out.URL.RawQuery
	r := out.WithContext(auth.WithCaller(out.Context(), x.Identity))
	r.URL, r.RequestURI, r.Host, r.RemoteAddr, r.TLS = target, target.RequestURI(), in.Host, in.RemoteAddr, in.TLS
	r.Proto, r.ProtoMajor, r.ProtoMinor = in.Proto, in.ProtoMajor, in.ProtoMinor
	if r.Body == nil {
		r.Body = http.NoBody
	}
	defer func() {
		x.result.Status, x.result.Bytes = cmp.Or(x.w.Status(), x.result.Status), x.w.Written()
		if r.MultipartForm != nil {
			_ = r.MultipartForm.RemoveAll() // the handler may have moved the files
		}
	}()
	g.local.ServeHTTP(x.w, r)
	x.result.Status = http.StatusOK // unless it has written another
	return nil
}

// isDebug reports whether a path is one that libraries add to
// [http.DefaultServeMux], which may be the local handler.
func isDebug(path string) bool {
	name, ok := strings.CutPrefix(path, "/debug/")
	return ok && (name == "vars" || name == "requests" || name == "events" || strings.HasPrefix(name, "pprof"))
}

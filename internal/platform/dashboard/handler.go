package dashboard

import (
	"compress/gzip"
	"embed"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"time"
)

// stallLimit is how long a viewer may take to accept an answer.
const stallLimit = 15 * time.Second

// contentPolicy lets the page load only its own files, and forbids it every way
// of turning a string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed assets
var assets embed.FS

func (d *Dashboard) routes(opts Options) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", servePage)
	mux.HandleFunc("GET /api/view", d.serveView)
	mux.HandleFunc("GET /api/openapi", d.serveAPI)
	mux.HandleFunc("POST /api/try", d.serveTry)
	if opts.SwaggerUI != nil {
		mux.Handle("GET /swagger-ui-bundle.js", compressedFile(opts.SwaggerUI, "swagger-ui-bundle.js.gz", "text/javascript"))
		mux.Handle("GET /swagger-ui.css", compressedFile(opts.SwaggerUI, "swagger-ui.css.gz", "text/css"))
	}
	files, _ := fs.Glob(assets, "assets/*") // the pattern is well formed
	for _, file := range files {
		mux.HandleFunc("GET /"+path.Base(file), func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, file) })
	}
	if opts.Demo != nil {
		mux.Handle("/api/demo", opts.Demo)
		mux.Handle("/api/demo/", opts.Demo)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// compressedFile serves a gzip file as it is, since every browser accepts that.
func compressedFile(files fs.FS, name, mediaType string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
		w.Header().Set("Content-Encoding", "gzip")
		http.ServeFileFS(w, r, files, name)
	})
}

func servePage(w http.ResponseWriter, r *http.Request) {
	// Under a context path, the page's relative links need the final slash.
	if asked, _, _ := strings.Cut(r.RequestURI, "?"); asked != "" && !strings.HasSuffix(asked, "/") {
		w.Header().Set("Location", "./"+path.Base(asked)+"/")
		w.WriteHeader(http.StatusFound)
		return
	}
	http.ServeFileFS(w, r, assets, "assets/index.html")
}

func (d *Dashboard) serveView(w http.ResponseWriter, r *http.Request) {
	s, err := d.current(r.Context())
	if err != nil {
		http.Error(w, "the fleet has not been read yet", http.StatusServiceUnavailable)
		return
	}
	q := parseQuery(r.URL.Query())
	if q.trace != "" {
		d.lookups.want(q.trace)
	}
	v := s.view(q)
	v.HasDemo = d.hasDemo
	if q.page == "config" && d.refreshes != nil {
		v.Refreshes = d.refreshes.list(s, q)
	}
	writeJSON(w, r, v)
}

func writeJSON(w http.ResponseWriter, r *http.Request, v any) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallLimit)) // not every writer has one
	w.Header().Set("Content-Type", "application/json")
	var body io.Writer = w
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
		defer zipped.Close()
		body = zipped
	}
	_ = json.NewEncoder(body).Encode(v) // fails only if the viewer has left
}

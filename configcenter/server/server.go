// Package server serves configuration from git or from folders over Spring
// Cloud Config's HTTP protocol, for virga's clients and for Java's.
//
// Each answer from git comes whole from one commit, and the last good commit
// is served while a remote is down. POST /monitor takes a git host's push
// hook, fetches once and names the services to refresh.
package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/virga/virga/configcenter/server/internal/gitrepo"
	"github.com/virga/virga/internal/spring/cipher"
	"github.com/virga/virga/internal/spring/props"
)

const (
	jsonType    = "application/json"
	textType    = "text/plain;charset=UTF-8"
	originsType = "application/vnd.spring-cloud.config-server.v2+json"
	binaryType  = "application/octet-stream"
)

// Options are the collaborators of a [Server]. All are optional.
type Options struct {
	// Refresh tells an application, or "*" for all, to fetch its configuration
	// again after a push. The Refresh method of a bus fits.
	Refresh func(ctx context.Context, application string) error
	Logger  *slog.Logger
	Hooks   Hooks
}

// Hooks observe a [Server]. They must not block.
type Hooks struct {
	// Checked is called after each contact with a remote repository. fetched
	// is true if commits were downloaded, and false if only branches and tags were listed.
	Checked func(repository string, fetched bool, took time.Duration, err error)
}

// A Server is an [http.Handler] for the root of a site. It checks credentials
// itself, as [Settings.Access] says.
type Server struct {
	settings  Settings
	options   Options
	log       *slog.Logger
	backend   backend
	cipher    *cipher.Cipher // nil without a key
	overrides source
	platform  string // for spring.config.activate.on-cloud-platform
	protected http.Handler

	parsed   *parseCache
	answers  answerCache
	renders  renderQueue
	hookLoad chan struct{} // one token for each large webhook that is being read
	// folderImports is set once a file on disk has imported another.
	folderImports atomic.Bool
}

// New returns a server, which must be closed. It fails if a local repository
// or folder is missing, but waits for a remote only under [Git.CloneOnStart],
// which is all that ctx bounds. Without that, a remote that cannot be read is
// logged and shows in [Server.Err].
func New(ctx context.Context, s Settings, o Options) (*Server, error) {
	if err := s.Validate(); err != nil {
		return nil, fmt.Errorf("config server: %w", err)
	}
	srv := &Server{
		settings: s, options: o, log: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		overrides: source{name: "overrides"}, platform: "none",
		parsed: newParseCache(), renders: newRenderQueue(), hookLoad: make(chan struct{}, maxLargeHooks),
	}
	srv.cipher, _ = s.cipher() // Validate has tried it
	srv.protected = s.Access.Protect(http.HandlerFunc(srv.route))
	for _, key := range slices.Sorted(maps.Keys(s.Overrides)) {
		srv.overrides.properties = append(srv.overrides.properties, props.Property{Key: key, Value: s.Overrides[key]})
	}
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		srv.platform = "kubernetes"
	}
	var err error
	if len(s.Folders) > 0 {
		srv.backend, err = newFolders(s.Folders)
	} else {
		srv.backend, err = newRepositories(ctx, s, srv.repoHooks)
	}
	if err != nil {
		return nil, fmt.Errorf("config server: %w", err)
	}
	return srv, nil
}

func (s *Server) repoHooks(name string) gitrepo.Hooks {
	var failing atomic.Bool
	return gitrepo.Hooks{
		Checked: func(fetched bool, took time.Duration, err error) {
			switch was := failing.Swap(err != nil); {
			case err != nil && !was:
				s.log.Warn("cannot read the repository; serving the last good commit, if any", "repository", name, "error", err)
			case err == nil && was:
				s.log.Info("the repository is back", "repository", name)
			}
			if s.options.Hooks.Checked != nil {
				s.options.Hooks.Checked(name, fetched, took, err)
			}
		},
		Overtaken: func() {
			s.log.Info("found commits that the last refresh missed", "repository", name)
			if err := s.refresh(context.Background(), []string{everybody}); err != nil {
				s.log.Warn("cannot announce new commits", "error", err)
			}
		},
	}
}

// Err returns why a repository or folder could not be read at the latest
// attempt, or nil. The server may still be answering from the last good commit.
func (s *Server) Err() error { return s.backend.err() }

// Expire makes the next request ask the remotes, whatever their refresh rate.
// Call it when you learn of a push from anywhere but this server's /monitor.
func (s *Server) Expire() { s.backend.expire() }

// Close stops all fetching and removes temporary copies of repositories.
func (s *Server) Close() { s.backend.close() }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if isMonitor(r) && s.settings.WebhookSecret != "" {
		// If a secret is set, only a password is accepted in its place.
		if proofOf(r.Header) != (proof{}) || s.settings.Access.Password == "" {
			s.respond(w, r, s.monitor(w, r, true))
			return
		}
	}
	s.protected.ServeHTTP(w, r)
}

func isMonitor(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.Trim(r.URL.Path, "/") == "monitor"
}

func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	first, rest, _ := strings.Cut(strings.Trim(r.URL.Path, "/"), "/")
	switch get := r.Method == http.MethodGet || r.Method == http.MethodHead; {
	case isMonitor(r):
		s.respond(w, r, s.monitor(w, r, false))
	case get && first == "encrypt" && rest == "status":
		s.encryptStatus(w)
	case get:
		s.respond(w, r, s.get(w, r))
	case r.Method == http.MethodPost && (first == "encrypt" || first == "decrypt"):
		s.crypt(w, r, first == "encrypt")
	default:
		w.Header().Set("Allow", "GET, HEAD")
		s.respond(w, r, failf(http.StatusMethodNotAllowed, "method %s is not allowed here", r.Method))
	}
}

// respond answers with err, if there is one.
func (s *Server) respond(w http.ResponseWriter, r *http.Request, err error) {
	if err == nil {
		return
	}
	status := statusOf(err)
	if status == http.StatusInternalServerError {
		s.log.WarnContext(r.Context(), "cannot serve configuration", "path", r.URL.Path, "error", err)
	}
	writeJSON(w, status, map[string]any{"status": status, "error": http.StatusText(status), "message": err.Error()})
}

func (s *Server) get(w http.ResponseWriter, r *http.Request) error {
	req, q, err := parseRequest(r)
	if err != nil {
		return err
	}
	req.raw = req.file != "" && strings.Contains(r.Header.Get("Accept"), binaryType)
	req.origins = strings.Contains(r.Header.Get("Accept"), originsType)
	var (
		layouts  []*layout
		versions []string
	)
	for _, label := range q.labels {
		l, err := s.backend.locate(r.Context(), q, label)
		if err != nil {
			return err
		}
		layouts = append(layouts, l)
		if l.version != "" {
			versions = append(versions, l.version)
		}
	}
	key := answerKey{req, strings.Join(versions, ",")}
	render := func(share props.Share) ([]byte, error) { return s.render(key, q, layouts, share) }
	var body []byte
	if key.versions == "" {
		body, err = s.renders.run(r.Context(), render)
	} else {
		body, err = s.answers.get(key, func() ([]byte, error) {
			return s.renders.run(context.WithoutCancel(r.Context()), render) // other requests may wait for it too
		})
	}
	if err != nil {
		return err
	}
	switch {
	case req.raw:
		write(w, http.StatusOK, binaryType, body)
	case req.file == "" && (req.view == "" || req.view == ".json"):
		write(w, http.StatusOK, jsonType, body)
	default:
		write(w, http.StatusOK, textType, body)
	}
	return nil
}

func (s *Server) render(key answerKey, q query, layouts []*layout, share props.Share) ([]byte, error) {
	req := key.request
	search := &search{server: s, query: q, layouts: layouts, share: share, deadline: time.Now().Add(searchTimeout >> share)}
	if req.file != "" {
		return search.renderFile(req)
	}
	sources, err := search.sources()
	if err != nil {
		return nil, err
	}
	var merged []setting
	if req.view != "" {
		merged = merge(sources)
	}
	if req.resolve {
		if err := resolveAll(merged, sources, share); err != nil {
			return nil, err
		}
	}
	out := &output{limit: share.Of(maxAnswer)}
	switch req.view {
	case "":
		out.environment(req, key.versions, sources)
	case ".properties":
		out.properties(merged)
	case ".json":
		out.json(nest(merged))
	default:
		out.yaml(nest(merged))
	}
	if out.full {
		return nil, fmt.Errorf("%s: %w", largest(sources), errAnswerTooLarge)
	}
	return out.Bytes(), nil
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // the caller has gone
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	body, _ := json.Marshal(v) // only strings and numbers are passed
	write(w, status, jsonType, body)
}

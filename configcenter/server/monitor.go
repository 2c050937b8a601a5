package server

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	maxHookSize     = 25 << 20 // GitHub's own limit
	largeHook       = 256 << 10
	maxLargeHooks   = 8 // being read at once
	hookReadTimeout = 10 * time.Second

	// Past these, one event for everybody is cheaper than an event for each.
	maxPushedFiles  = 256
	maxDestinations = 32
	maxHookValues   = 100_000 // in its JSON, which is then not decoded

	everybody = "*"
)

// monitor handles a webhook. If verify is set, the request has not been authorized
// yet.
func (s *Server) monitor(w http.ResponseWriter, r *http.Request, verify bool) error {
	p, err := s.readHook(w, r, verify)
	if err != nil {
		return err
	}
	names := []string{}
	if p != nil {
		// The push has happened, whether or not its sender waits for the answer.
		ctx := context.WithoutCancel(r.Context())
		fetchErr := s.backend.pushed(ctx, p)
		names = affected(p.paths)
		if p.incomplete || s.folderImports.Load() {
			names = []string{everybody}
		}
		s.log.InfoContext(ctx, "received a push", "refreshing", names)
		if err := cmp.Or(s.refresh(ctx, names), fetchErr); err != nil {
			return unavailable(err)
		}
	}
	writeJSON(w, http.StatusOK, names)
	return nil
}

func (s *Server) readHook(w http.ResponseWriter, r *http.Request, verify bool) (*push, error) {
	refused := failf(http.StatusUnauthorized, "the hook's signature or token is missing or wrong")
	proof := proofOf(r.Header)
	if verify && !proof.signed() && !validToken(proof.token, s.settings.WebhookSecret, r.Header) {
		return nil, refused
	}
	// A signature can be checked only after reading, so anyone can get this far.
	if r.ContentLength < 0 || r.ContentLength > largeHook {
		select {
		case s.hookLoad <- struct{}{}:
			defer func() { <-s.hookLoad }()
		case <-r.Context().Done():
			return nil, unavailable(r.Context().Err())
		}
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(hookReadTimeout)) // not every writer has deadlines
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxHookSize))
	if len(body) == maxHookSize {
		return nil, failf(http.StatusRequestEntityTooLarge, "the hook is larger than %d MiB", maxHookSize>>20)
	} else if err != nil {
		return nil, statusError{http.StatusBadRequest, err}
	}
	_ = control.SetReadDeadline(time.Time{})
	if verify {
		var ok bool
		if body, ok = proof.verify(s.settings.WebhookSecret, r.Header, body); !ok {
			return nil, refused
		}
	}
	p, err := parseHook(r.Header, r.URL.Query(), body)
	if err != nil {
		return nil, failf(http.StatusBadRequest, "cannot read the hook: %w", err)
	}
	return p, nil
}

// affected guesses applications from file names. Since both they and profiles
// may have dashes, a-b-dev.yml gives a-b-dev, a-b and a.
func affected(paths []string) []string {
	names := []string{}
	for _, file := range paths {
		name := path.Base(file)
		for name = strings.TrimSuffix(name, path.Ext(name)); name != ""; name = name[:max(0, strings.LastIndexByte(name, '-'))] {
			if name == "application" || len(names) > maxDestinations || len(name) > 255 || !safeName(name) {
				return []string{everybody}
			}
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (s *Server) refresh(ctx context.Context, names []string) (err error) {
	if s.options.Refresh == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	for _, name := range names {
		err = cmp.Or(err, s.options.Refresh(ctx, name))
	}
	return err
}

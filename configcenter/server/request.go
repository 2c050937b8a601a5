package server

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"
)

const (
	maxPathLength = 2048
	maxListItems  = 32 // applications, profiles or labels in one request
)

// A statusError is an error with the status to answer it with.
type statusError struct {
	status int
	error
}

func (e statusError) Unwrap() error { return e.error }

func failf(status int, format string, args ...any) error {
	return statusError{status, fmt.Errorf(format, args...)}
}

// A query says whose configuration is wanted. In each list a later item wins.
type query struct {
	apps, profiles []string
	labels         []string // one empty label stands for the default
}

// A request is a parsed GET. It is comparable, to serve as a cache key.
type request struct {
	app, profile, label string // as written, with (_) read as /

	view    string // the extension of a merged view
	file    string // the path of a plain file
	resolve bool   // placeholders in a view or file
	origins bool   // beside the values of an environment
	raw     bool   // the file's bytes, untouched
}

var views = []string{".yml", ".yaml", ".json", ".properties"}

func parseRequest(r *http.Request) (request, query, error) {
	params := r.URL.Query()
	req := request{resolve: params.Get("resolvePlaceholders") != "false"}
	parts, err := segments(r.URL)
	if err != nil {
		return req, query{}, err
	}
	last := parts[len(parts)-1]
	switch ext := path.Ext(last); {
	case len(parts) <= 2 && slices.Contains(views, ext) && strings.Contains(last, "-"):
		dash := strings.LastIndexByte(last, '-')
		req.app, req.profile, req.view = last[:dash], strings.TrimSuffix(last[dash+1:], ext), ext
		if len(parts) == 2 {
			req.label = parts[0]
		}
	case len(parts) == 1 || slices.Contains(views, path.Ext(parts[1])):
		return req, query{}, failf(http.StatusNotFound,
			"ask for /{application}/{profiles}[/{label}[/{file}]] or [/{label}]/{application}-{profiles}.yml, .json or .properties")
	default:
		req.app, req.profile, parts = parts[0], parts[1], parts[2:]
		if len(parts) > 0 && !params.Has("useDefaultLabel") {
			req.label, parts = parts[0], parts[1:]
		}
		req.file = strings.Join(parts, "/")
	}
	req.app = strings.ReplaceAll(req.app, "(_)", "/")
	req.label = strings.ReplaceAll(req.label, "(_)", "/")
	if req.file != "" && !safePath(req.file) {
		return req, query{}, failf(http.StatusBadRequest, "invalid file name %q", req.file)
	}
	q, err := req.query()
	return req, q, err
}

// segments cuts a path before decoding it, so that %2F stays in its segment.
func segments(u *url.URL) ([]string, error) {
	if len(u.Path) > maxPathLength {
		return nil, failf(http.StatusRequestURITooLong, "the path is longer than %d bytes", maxPathLength)
	}
	parts := strings.Split(strings.Trim(u.EscapedPath(), "/"), "/")
	for i, part := range parts {
		parts[i], _ = url.PathUnescape(part) // EscapedPath is always valid
	}
	return parts, nil
}

func (r request) query() (q query, err error) {
	var errs [3]error
	q.apps, errs[0] = list("application", r.app, safeName)
	q.profiles, errs[1] = list("profile", r.profile, validProfile)
	q.labels = []string{""}
	if r.label != "" {
		q.labels, errs[2] = list("label", r.label, safeName)
	}
	return q, cmp.Or(errs[:]...)
}

func list(what, text string, valid func(string) bool) ([]string, error) {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		switch {
		case !valid(item):
			return nil, failf(http.StatusBadRequest, "invalid %s %q", what, item)
		case len(items) == maxListItems:
			return nil, failf(http.StatusBadRequest, "more than %d of %s", maxListItems, what)
		case !slices.Contains(items, item):
			items = append(items, item)
		}
	}
	return items, nil
}

// safePath reports whether p stays below the folder it is joined to.
func safePath(p string) bool {
	return fs.ValidPath(p) && p != "." && !strings.Contains(p, `\`) && !strings.ContainsFunc(p, unicode.IsControl)
}

// safeName reports whether name means only itself in a path, a search pattern
// or a URI.
func safeName(name string) bool {
	return safePath(name) && !strings.Contains(name, "..") && !strings.ContainsAny(name, "#?*%:{}")
}

func validProfile(profile string) bool {
	other := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return profile != "" && strings.TrimFunc(profile, other) == profile && !strings.Contains(profile, "..") &&
		!strings.ContainsFunc(profile, func(r rune) bool { return other(r) && !strings.ContainsRune("-_.+@", r) })
}

func expand(template, app, profile, label string) string {
	return strings.NewReplacer("{application}", app, "{profile}", profile, "{label}", label).Replace(template)
}

// expandAll fills a template with each application and profile in turn.
func (q query) expandAll(template, label string) []string {
	apps, profiles := q.apps, q.profiles
	if !strings.Contains(template, "{application}") {
		apps = apps[:1]
	}
	if !strings.Contains(template, "{profile}") {
		profiles = profiles[:1]
	}
	var all []string
	for _, profile := range profiles {
		for _, app := range apps {
			all = append(all, expand(template, app, profile, label))
		}
	}
	return all
}

func statusOf(err error) int {
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	return http.StatusInternalServerError
}

package dashboard

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	maxTriedBody = 8 << 20
	tryTimeout   = 30 * time.Second
	// eventsWait is how long a tried event stream is read.
	eventsWait = 3 * time.Second
)

// A triedRequest is what the API page asks the dashboard to send.
//
// It and its response travel as JSON, rather than through a reverse proxy. So the
// credentials and cookies that the browser adds for the dashboard cannot reach a
// service, and a service's pages, cookies and redirects cannot act in the browser.
type triedRequest struct {
	Method string `json:"method"`
	// Target is the escaped path, below the context path, with its query.
	Target string            `json:"target"`
	Header map[string]string `json:"header"`
	Body   []byte            `json:"body"`
}

type triedResponse struct {
	Status int         `json:"status"`
	Header http.Header `json:"header"`
	Body   []byte      `json:"body"`
	// Note says why Body is incomplete, if it is.
	Note string `json:"note,omitempty"`
}

// serveTry sends one request to an instance of a service.
func (d *Dashboard) serveTry(w http.ResponseWriter, r *http.Request) {
	// No form can send this type, which matters in a browser that does not say where a request is from.
	if mediaType(r.Header) != "application/json" {
		http.Error(w, "The request must be application/json.", http.StatusUnsupportedMediaType)
		return
	}
	var tried triedRequest
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 2*maxTriedBody)).Decode(&tried)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || len(tried.Body) > maxTriedBody {
		http.Error(w, fmt.Sprintf("The body is over %d MiB.", maxTriedBody>>20), http.StatusRequestEntityTooLarge)
		return
	}
	if err != nil {
		http.Error(w, sentence("the request cannot be read: "+err.Error()), http.StatusBadRequest)
		return
	}
	a := d.findAPI(w, r)
	if a == nil {
		return
	}
	req, err := a.request(tried)
	if err != nil {
		http.Error(w, sentence(err.Error()), http.StatusForbidden)
		return
	}
	resp, err := d.asker.send(r.Context(), req)
	if err != nil {
		http.Error(w, a.Base+": "+failureOf(err, tryTimeout).note, http.StatusBadGateway)
		return
	}
	writeJSON(w, r, resp)
}

// request returns the request to send, if it is for an operation of the document
// and not for management.
func (a *api) request(tried triedRequest) (*http.Request, error) {
	target, err := url.ParseRequestURI(tried.Target)
	if err != nil || !strings.HasPrefix(tried.Target, "/") {
		return nil, errors.New("the target is not a path")
	}
	req, err := http.NewRequest(tried.Method, a.Base+target.RequestURI(), bytes.NewReader(tried.Body)) //nolint:noctx // send adds it
	if err != nil {
		return nil, err
	}
	// Servers differ in how they resolve these, so the checks below could be about another path.
	if ambiguousPath.MatchString(target.Path) {
		return nil, errors.New("the path has an empty, . or .. segment")
	}
	operation := a.operation(tried.Method, target.EscapedPath())
	if operation == nil {
		return nil, fmt.Errorf("the service's document has no operation %s %s", tried.Method, target.EscapedPath())
	}
	// springdoc.show-actuator lists the endpoints under this tag, whatever their base path.
	if a.isManagement(req.URL.Path) || gjson.GetBytes(operation, `tags.#(=="Actuator")`).Exists() {
		return nil, errors.New("the dashboard does not call management endpoints")
	}
	for name, value := range tried.Header {
		req.Header.Set(name, value)
	}
	for _, name := range []string{"Connection", "Upgrade", "Te", "Expect", "Accept-Encoding"} {
		req.Header.Del(name)
	}
	req.Header.Set("User-Agent", userAgent)
	// A virga service does not take a request with this header for a local one, which it would let manage it.
	req.Header.Set("Via", "1.1 "+userAgent)
	req.Close = true // so that the transport never sends it twice
	return req, nil
}

var (
	ambiguousPath    = regexp.MustCompile(`[/\\]\.\.?([/\\;]|$)|/(;[^/]*)?/`)
	matrixParameters = regexp.MustCompile(`;[^/]*`)
	// quotedVariable finds {name} in a path template after regexp.QuoteMeta.
	quotedVariable = regexp.MustCompile(`\\\{[^/]*?\\\}`)
)

// operation returns the document's operation for a request, or nil. Of several
// that match, it takes the one with the fewest variables, as routers do.
func (a *api) operation(method, escapedPath string) (found json.RawMessage) {
	if !slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}, method) {
		return nil
	}
	// An escaped slash is part of a variable, so it stays escaped.
	decoded, _ := url.PathUnescape(strings.NewReplacer("%2F", "%252F", "%2f", "%252F").Replace(escapedPath))
	var fewest int
	for template, operations := range a.paths {
		operation, variables := operations[strings.ToLower(method)], strings.Count(template, "{")
		if operation == nil || found != nil && variables >= fewest {
			continue
		}
		pattern := "^" + quotedVariable.ReplaceAllString(regexp.QuoteMeta(template), "[^/]+") + "$"
		if matched, _ := regexp.MatchString(pattern, decoded); matched {
			found, fewest = operation, variables
		}
	}
	return found
}

// isManagement reports whether a path, which includes the context path, is one
// of the instance's management endpoints.
func (a *api) isManagement(requested string) bool {
	requested = strings.ToLower(matrixParameters.ReplaceAllString(requested, "")) + "/"
	bases := []string{serviceURL(a.instance, "/actuator").Path}
	// Management at the root of the service has no prefix by which to know it.
	if base := path.Join("/", a.instance.Metadata["management.context-path"]); base != "/" && base != serviceURL(a.instance, "").Path {
		bases = append(bases, base, serviceURL(a.instance, base).Path)
	}
	return slices.ContainsFunc(bases, func(base string) bool { return strings.HasPrefix(requested, strings.ToLower(base)+"/") })
}

// send makes a tried request. It adds no login and follows no redirect.
func (a *asker) send(ctx context.Context, req *http.Request) (*triedResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	resp, err := a.transport.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	limit := tryTimeout
	if mediaType(resp.Header) == "text/event-stream" {
		limit = eventsWait
		defer time.AfterFunc(limit, cancel).Stop()
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxTriedBody+1))
	tried := &triedResponse{Status: resp.StatusCode, Header: resp.Header, Body: head(body, maxTriedBody)}
	switch {
	case len(body) > maxTriedBody:
		tried.Note = fmt.Sprintf("Only the first %d MiB of the response are shown.", maxTriedBody>>20)
	case err != nil && ctx.Err() != nil:
		tried.Note = fmt.Sprintf("Only the first %v of the response are shown.", limit)
	case err != nil:
		tried.Note = "The response is incomplete. " + failureOf(err, limit).note
	}
	return tried, nil
}

func mediaType(h http.Header) string {
	kind, _, _ := mime.ParseMediaType(h.Get("Content-Type"))
	return kind
}

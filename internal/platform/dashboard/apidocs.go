package dashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/spring/names"
	"github.com/virga/virga/internal/telemetry"
	"github.com/virga/virga/registry"
)

const (
	maxDocument = 16 << 20
	// documentTimeout is long because springdoc builds its document at the first request.
	documentTimeout = 15 * time.Second
	// documentAttempts is how many instances are asked, if they do not answer.
	documentAttempts = 3
)

// An api is what one instance says of its routes.
type api struct {
	// Base is the instance's URL with its context path. It comes from the registry;
	// the document's own list of servers is never used.
	Base     string          `json:"base"`
	Document json.RawMessage `json:"document"`

	instance registry.Instance
	paths    map[string]map[string]json.RawMessage // operations, by path template and method
}

// serveAPI answers with the OpenAPI document of a service.
func (d *Dashboard) serveAPI(w http.ResponseWriter, r *http.Request) {
	if a := d.findAPI(w, r); a != nil {
		writeJSON(w, r, a)
	}
}

// findAPI fetches the document of the service that r names. If there is none,
// it answers r with the reason and returns nil.
func (d *Dashboard) findAPI(w http.ResponseWriter, r *http.Request) *api {
	service := strings.ToLower(r.URL.Query().Get("service"))
	instances := slices.DeleteFunc(d.listing.of(service), func(i registry.Instance) bool { return i.Status != registry.Up })
	if len(instances) == 0 {
		http.Error(w, "The registry lists no instance of this service that is up.", http.StatusNotFound)
		return nil
	}
	if d.asker.ignored[names.Fold(service)] {
		http.Error(w, noteIgnored, http.StatusForbidden)
		return nil
	}
	var note string
	for _, inst := range head(instances, documentAttempts) {
		a, f := d.asker.readAPI(r.Context(), inst)
		if f == nil {
			return a
		}
		note = fmt.Sprintf("%s: %s", documentURL(inst), f.note)
		if !f.silent {
			break
		}
	}
	http.Error(w, note, http.StatusBadGateway)
	return nil
}

func (a *asker) readAPI(ctx context.Context, inst registry.Instance) (*api, *failure) {
	timeout := max(a.settings.Timeout, documentTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	login := a.loginFor(inst)
	resp, err := a.get(ctx, documentURL(inst), login, new(false))
	if err != nil {
		return nil, failureOf(err, timeout)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, documentRefusal(resp, login.Password != "")
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxDocument+1))
	if err != nil {
		return nil, failureOf(err, timeout)
	}
	if len(data) > maxDocument {
		return nil, &failure{note: fmt.Sprintf("The document is over %d MiB.", maxDocument>>20)}
	}
	var doc struct {
		OpenAPI string
		Paths   map[string]map[string]json.RawMessage
	}
	// An extension among the paths may have any type. Unmarshal skips it and goes on.
	err = json.Unmarshal(data, &doc)
	if _, skipped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !skipped || !strings.HasPrefix(doc.OpenAPI, "3.") {
		return nil, &failure{note: "The answer is not an OpenAPI 3 document in JSON."}
	}
	return &api{Base: serviceURL(inst, "").String(), Document: data, instance: inst, paths: doc.Paths}, nil
}

func documentRefusal(resp *http.Response, loggedIn bool) *failure {
	switch status := resp.StatusCode; {
	case status == http.StatusNotFound:
		return &failure{note: "It serves no OpenAPI document there. If it has one elsewhere, give its instances the metadata " +
			telemetry.ContextPathKey + " or " + telemetry.APIDocsPathKey + "."}
	case status == http.StatusUnauthorized && wantsToken(resp):
		return &failure{note: "It wants a token for its document, and the dashboard has only a password. Permit this path without a token."}
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return refusalOf(status, loggedIn)
	default:
		return &failure{note: fmt.Sprintf("It answers the dashboard with status %d.", status)}
	}
}

func wantsToken(resp *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("WWW-Authenticate")), "bearer")
}

func documentURL(inst registry.Instance) *url.URL {
	return serviceURL(inst, cmp.Or(inst.Metadata[telemetry.APIDocsPathKey], telemetry.APIDocsPath))
}

// serviceURL returns the address of a path under the instance's context path.
func serviceURL(inst registry.Instance, rest string) *url.URL {
	return instanceURL(inst, strings.TrimSuffix(path.Join("/", inst.Metadata[telemetry.ContextPathKey], rest), "/"))
}

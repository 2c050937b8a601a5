package dashboard

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
)

const petsDocument = `{"openapi": "3.0.1", "servers": [{"url": %q}], "paths": {
	"x-note": "an extension",
	"/pets": {"post": {}, "parameters": []},
	"/pets/{id}.json": {"get": {}},
	"/größe": {"get": {}},
	"/{any}/{thing}": {"get": {}},
	"/{any}/{thing}/{else}": {"get": {}},
	"/ops/env": {"get": {"tags": ["Actuator"]}}}}`

// servePets registers a service that serves petsDocument under /ctx, to the
// dashboard's login only, and gives all other requests to rest.
func (r *rig) servePets(server string, rest http.HandlerFunc) *served {
	mux := http.NewServeMux()
	mux.Handle("/", rest)
	mux.HandleFunc("GET /ctx/v3/api-docs", func(w http.ResponseWriter, req *http.Request) {
		if _, password, _ := req.BasicAuth(); password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, petsDocument, server)
	})
	pets := listen(r.t, "pets", mux)
	pets.Metadata = map[string]string{"context-path": "ctx/", "management.context-path": "/ctx/manage"}
	r.registerAndWait(pets.Instance)
	return pets
}

func (r *rig) registerAndWait(inst registry.Instance) {
	before := len(r.listing.of(inst.Service))
	r.register(inst)
	testkit.Eventually(r.t, "the instance to be listed", func() bool { return len(r.listing.of(inst.Service)) > before })
}

// try posts as a browser does that is logged in to the dashboard.
func (r *rig) try(tried triedRequest) (*httptest.ResponseRecorder, triedResponse) {
	body, _ := json.Marshal(tried)
	req := httptest.NewRequestWithContext(r.t.Context(), http.MethodPost, "/api/try?service=PETS", strings.NewReader(string(body)))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Cookie", "session=of-the-dashboard")
	req.SetBasicAuth("viewer", "of-the-dashboard")
	w := httptest.NewRecorder()
	r.ServeHTTP(w, req)
	var resp triedResponse
	_ = json.Unmarshal(w.Body.Bytes(), &resp) // a refusal is text
	return w, resp
}

var withLogin = Settings{Login: Login{Password: "hunter2"}}

func TestTheDocumentComesFromAnInstanceThatAnswers(t *testing.T) {
	r := newRig(t, withLogin)
	pets := r.servePets("/", http.NotFound)
	gone := listen(t, "pets", http.NotFoundHandler())
	gone.stop()
	gone.ID = "0-first"
	r.registerAndWait(gone.Instance)

	var got api
	w := r.get(http.MethodGet, "/api/openapi?service=pets")
	if err := json.Unmarshal(w.Body.Bytes(), &got); err != nil || got.Base != pets.URL()+"/ctx" || !strings.Contains(string(got.Document), "/pets/{id}.json") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
}

func TestTheReasonForAMissingDocumentIsGiven(t *testing.T) {
	r := newRig(t, Settings{Logins: map[string]Login{"wrong-password": {Password: "x"}}, Ignored: []string{"ignored"}})
	for service, c := range map[string]struct {
		status                int
		challenge, body, want string
	}{
		"none":           {status: 404, want: "/v3/api-docs: It serves no OpenAPI document"},
		"no-password":    {status: 401, want: "It wants a password"},
		"wrong-password": {status: 401, want: "It refuses the dashboard's user name and password"},
		"token":          {status: 401, challenge: "Bearer", want: "It wants a token"},
		"closed":         {status: 403, want: "closed to the dashboard"},
		"login-page":     {status: 302, want: "status 302"},
		"html":           {status: 200, body: "<html>", want: "not an OpenAPI 3 document"},
		"swagger-2":      {status: 200, body: `{"swagger":"2.0"}`, want: "not an OpenAPI 3 document"},
		"huge":           {status: 200, body: strings.Repeat(" ", maxDocument+1), want: "over 16 MiB"},
		"ignored":        {status: 200, body: `{"openapi":"3.1.0"}`, want: "ignored-services"},
	} {
		r.registerAndWait(listen(t, service, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", c.challenge)
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})).Instance)
		if w := r.get(http.MethodGet, "/api/openapi?service="+service); w.Code == http.StatusOK || !strings.Contains(w.Body.String(), c.want) {
			t.Errorf("%s: got %d %s, want %q", service, w.Code, w.Body, c.want)
		}
	}
	if w := r.get(http.MethodGet, "/api/openapi?service=unknown"); w.Code != http.StatusNotFound {
		t.Errorf("a service that is not registered gives %d %s", w.Code, w.Body)
	}
}

func TestATriedRequestCarriesOnlyWhatTheUserGave(t *testing.T) {
	r := newRig(t, withLogin)
	elsewhere := listen(t, "elsewhere", http.NotFoundHandler())
	r.servePets(elsewhere.URL(), func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		w.Header().Set("Content-Type", "text/html")
		w.Header().Set("Set-Cookie", "from=pets")
		w.Header().Set("Location", elsewhere.URL())
		w.WriteHeader(map[bool]int{true: http.StatusUnauthorized, false: http.StatusSeeOther}[req.Header.Get("Authorization") == ""])
		fmt.Fprintf(w, "%s [%s] [%s] [%s] %s", req.RequestURI, req.Header.Get("Authorization"), req.Header.Get("Cookie"), req.Header.Get("Via"), body)
	})

	w, resp := r.try(triedRequest{Method: "POST", Target: "/pets?q=a%26b", Body: []byte("\xff<script>")})
	if want := "/ctx/pets?q=a%26b [] [] [1.1 virga-dashboard] \xff<script>"; resp.Status != http.StatusUnauthorized || string(resp.Body) != want {
		t.Errorf("without a token: got %d %q, want %q", resp.Status, resp.Body, want)
	}
	if h := w.Header(); w.Code != http.StatusOK || h.Get("Content-Type") != "application/json" || h.Get("Set-Cookie") != "" || resp.Header.Get("Set-Cookie") != "from=pets" {
		t.Errorf("the browser gets %d %v", w.Code, h)
	}
	_, resp = r.try(triedRequest{Method: "POST", Target: "/pets", Header: map[string]string{"authorization": "Bearer abc", "via": ""}})
	if want := "/ctx/pets [Bearer abc] [] [1.1 virga-dashboard] "; resp.Status != http.StatusSeeOther || string(resp.Body) != want {
		t.Errorf("with a token: got %d %q, want %q", resp.Status, resp.Body, want)
	}
	if n := elsewhere.asked.Load(); n > 0 {
		t.Errorf("%d requests went to the address in the document or the redirect", n)
	}
}

func TestOnlyTheDocumentsOperationsCanBeTried(t *testing.T) {
	r := newRig(t, withLogin)
	elsewhere := listen(t, "elsewhere", http.NotFoundHandler())
	r.servePets("/", func(w http.ResponseWriter, req *http.Request) { _, _ = io.WriteString(w, req.RequestURI) })

	for _, target := range []string{"/pets/7.json", "/pets/a%2Fb%20c.json?x=..", "/gr%C3%B6%C3%9Fe", "/devices/actuator", "/actuators/1", "/files/..a"} {
		if w, resp := r.try(triedRequest{Method: "GET", Target: target}); string(resp.Body) != "/ctx"+target {
			t.Errorf("GET %s: %d %s", target, w.Code, w.Body)
		}
	}
	for request, want := range map[string]string{
		"GET /pets":                         "no operation",
		"PARAMETERS /pets":                  "no operation",
		"POST /refresh":                     "no operation",
		"GET /actuator/env":                 "management",
		"GET /%61ctuator/env":               "management",
		"GET /Actuator;x=1/env":             "management",
		"GET /actuator%2Fhealth/db":         "management",
		"GET /manage/env":                   "management",
		"GET /ops/env":                      "management",
		"GET /../actuator/env":              ".. segment",
		"GET /%2e%2e;/actuator/env":         ".. segment",
		"GET /;/actuator/env":               ".. segment",
		"GET //" + elsewhere.Addr() + "/a":  ".. segment",
		"GET @" + elsewhere.Addr() + "/a/b": "not a path",
		"GET " + elsewhere.URL() + "/a/b":   "not a path",
	} {
		method, target, _ := strings.Cut(request, " ")
		if w, _ := r.try(triedRequest{Method: method, Target: target}); w.Code != http.StatusForbidden || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s: got %d %s, want %q", request, w.Code, w.Body, want)
		}
	}
	if w := r.get(http.MethodPost, "/api/try?service=pets"); w.Code != http.StatusUnsupportedMediaType {
		t.Errorf("a request that is not JSON gives %d", w.Code)
	}
}

func TestAnEndlessResponseIsCut(t *testing.T) {
	t.Parallel()
	r := newRig(t, withLogin)
	r.servePets("/", func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/ctx/large/file" {
			_, _ = w.Write(make([]byte, maxTriedBody+1))
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: 1\n\n")
		_ = http.NewResponseController(w).Flush()
		<-req.Context().Done()
	})
	if _, resp := r.try(triedRequest{Method: "GET", Target: "/large/file"}); len(resp.Body) != maxTriedBody || !strings.Contains(resp.Note, "8 MiB") {
		t.Errorf("a large file gives %d bytes and %q", len(resp.Body), resp.Note)
	}
	if _, resp := r.try(triedRequest{Method: "GET", Target: "/some/events"}); string(resp.Body) != "data: 1\n\n" || !strings.Contains(resp.Note, "3s") {
		t.Errorf("events give %q and %q", resp.Body, resp.Note)
	}
}

package clinic

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pb33f/libopenapi"
	validator "github.com/pb33f/libopenapi-validator"

	"github.com/virga/virga/examples/clinic/api"
	"github.com/virga/virga/service/servicetest"
)

var (
	seed     = flag.Uint64("seed", 1, "the seed of the random requests")
	requests = flag.Int("requests", 100, "how many random requests each operation gets")
)

// The parts of an OpenAPI document from which requests are made.
type (
	document struct {
		Paths      map[string]map[string]operation
		Components struct{ Schemas map[string]*schema }
	}
	operation struct {
		Parameters []struct {
			Name, In string
			Required bool
			Schema   *schema
		}
		RequestBody struct {
			Content map[string]struct{ Schema *schema }
		}
		Responses map[string]json.RawMessage
	}
)

// Whatever is sent, the answer is no 5xx, and the document lists its status and
// describes its body. A request that breaks one of the document's rules is refused.
func TestEveryAnswerIsInTheDocument(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, c *clinic) {
		admin := c.token("ada", "ADMIN")
		owners, visits := c.as(admin)
		for range smallIDs {
			pet := must(owners.AddPet(t.Context(), must(owners.Create(t.Context(), jean)).Body.ID, rex))
			must(visits.Book(t.Context(), api.Booking{PetID: pet.Body.ID, Date: day}))
		}
		tokens := append(slices.Repeat([]string{admin}, 17), c.token("sam", "STAFF"), c.token("nobody"), "not.a.token")
		checkService(t, c.visits, tokens) // first, since the other's requests delete pets
		checkService(t, c.owners, tokens)
	})
}

func checkService(t *testing.T, service *servicetest.Instance, tokens []string) {
	_, text := service.Get("/v3/api-docs")
	check, errs := validator.NewValidator(must(libopenapi.NewDocument([]byte(text))))
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	if valid, errs := check.ValidateDocument(); !valid {
		t.Fatalf("the document is not valid OpenAPI: %s", must(json.Marshal(errs)))
	}
	var doc document
	if err := json.Unmarshal([]byte(text), &doc); err != nil || len(doc.Paths) == 0 {
		t.Fatalf("the document has no paths: %v", err)
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	for _, method := range []string{"get", "post", "put", "delete"} {
		for _, path := range slices.Sorted(maps.Keys(doc.Paths)) {
			op, ok := doc.Paths[path][method]
			if !ok {
				continue
			}
			statuses := map[int]int{}
			for range *requests {
				g := &generator{Rand: random, schemas: doc.Components.Schemas, hostile: random.IntN(2) == 0}
				req, body := g.request(strings.ToUpper(method), service.URL()+path, op)
				req.Header.Set("Authorization", "Bearer "+pick(random, tokens...))
				resp := must(http.DefaultClient.Do(req))
				answer := must(io.ReadAll(resp.Body))
				resp.Body.Close()
				resp.Body = io.NopCloser(bytes.NewReader(answer))
				statuses[resp.StatusCode]++

				exchange := fmt.Sprintf("%s %s %.500s\ngot %d %.500s", req.Method, req.URL.RequestURI(), body, resp.StatusCode, answer)
				switch valid, errs := check.ValidateHttpResponse(req, resp); {
				case resp.StatusCode >= 500 || op.Responses[strconv.Itoa(resp.StatusCode)] == nil:
					t.Fatalf("%s\nThe document does not list this status.", exchange)
				case !valid:
					t.Fatalf("%s\nThe document does not allow this answer: %s", exchange, must(json.Marshal(errs)))
				case g.broken != "" && resp.StatusCode < 400:
					t.Fatalf("%s\nThe request breaks the rule %q.", exchange, g.broken)
				case !g.hostile && resp.StatusCode == http.StatusBadRequest:
					t.Fatalf("%s\nThe document allows this request.", exchange)
				}
			}
			t.Log(method, path, statuses)
			if statuses[200]+statuses[201]+statuses[204] == 0 {
				t.Errorf("%s %s never succeeded", method, path)
			}
		}
	}
}

// request returns a random request for an operation, and its body.
func (g *generator) request(method, address string, op operation) (*http.Request, []byte) {
	query := url.Values{}
	for _, p := range op.Parameters {
		if !p.Required && g.IntN(2) == 0 {
			continue
		}
		brokenBefore := g.broken
		value := g.value(p.Schema)
		if p.Name == "page" || p.Name == "size" {
			g.broken = brokenBefore // as in Spring, a wrong one gets the default
		}
		values, isList := value.([]any)
		if !isList {
			values = []any{value}
		}
		if p.In == "path" {
			// An empty or dot segment would be a request for another route.
			segment := cmp.Or(strings.Trim(fmt.Sprint(value), "./"), "x")
			address = strings.Replace(address, "{"+p.Name+"}", url.PathEscape(segment), 1)
			continue
		}
		for _, v := range values {
			query.Add(p.Name, fmt.Sprint(v))
		}
	}
	var body []byte
	header := http.Header{}
	if content, ok := op.RequestBody.Content["application/json"]; ok {
		body = must(json.Marshal(g.value(content.Schema)))
		header.Set("Content-Type", "application/json")
		if g.misbehaves() {
			body, g.broken = body[:g.IntN(len(body))], "JSON"
		} else if g.misbehaves() {
			header.Set("Content-Type", "text/xml")
			g.broken = "media type"
		}
	}
	req := must(http.NewRequest(method, address+"?"+query.Encode(), bytes.NewReader(body)))
	req.Header = header
	return req, body
}

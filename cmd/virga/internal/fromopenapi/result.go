package fromopenapi

import (
	"cmp"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

const (
	jsonMedia   = "application/json"
	textMedia   = "text/plain"
	bytesMedia  = "application/octet-stream"
	eventsMedia = "text/event-stream"
	anyMedia    = "*/*" // springdoc's, for a method that does not say what it produces
)

// addedErrors are the statuses that gen documents by itself.
var addedErrors = []int{400, 401, 403, 413, 415}

// readResponses sets the result of m, and returns its statuses unless they are the default.
func (m *method) readResponses(responses *openapi3.Responses) (statuses []string) {
	successes := map[int]*openapi3.Response{}
	var failures []string
	for _, key := range slices.Sorted(maps.Keys(responses.Map())) {
		response := responses.Value(key)
		status, _ := strconv.Atoi(strings.Replace(strings.ToUpper(key), "2XX", "200", 1))
		switch {
		case response == nil || response.Value == nil:
		case key == "default" && len(successes) == 0:
			successes[http.StatusOK] = response.Value
		case 200 <= status && status < 400:
			successes[status] = cmp.Or(successes[status], response.Value)
		case 400 <= status && status < 600 && !slices.Contains(addedErrors, status):
			failures = append(failures, strconv.Itoa(status))
		}
	}
	if len(failures) > 0 {
		m.errors.direct("errors", strings.Join(failures, " "))
	}

	var (
		body    string
		headers []string
	)
	for _, status := range slices.Sorted(maps.Keys(successes)) {
		response := successes[status]
		statuses = append(statuses, strconv.Itoa(status))
		for name := range response.Headers {
			headers = append(headers, http.CanonicalHeaderKey(name))
		}
		hasBody := len(response.Content) > 0 && m.verb != http.MethodHead && status < 300 &&
			status != http.StatusNoContent && status != http.StatusResetContent
		if !hasBody {
			continue
		}
		if body == "" {
			body = m.readResult(response.Content)
		} else if other := (&method{catalog: m.catalog, name: m.name + strconv.Itoa(status)}).readResult(response.Content); other != body {
			m.comment.note("the body of a %d has another type than the result", status)
		}
	}
	if len(headers) > 0 {
		slices.Sort(headers)
		m.comment.say("Response headers: " + strings.Join(slices.Compact(headers), ", ") + ".")
	}

	m.result = body
	switch {
	case len(statuses) == 0:
		return []string{"200"}
	case len(statuses) > 1 || len(headers) > 0 || statuses[0] >= "300":
		m.result = "httpapi.Response[" + cmp.Or(body, "struct{}") + "]"
	case statuses[0] == "200" && body != "", statuses[0] == "204":
		return nil
	}
	return statuses
}

// readResult returns the Go type of a response's body.
func (m *method) readResult(content openapi3.Content) string {
	media, schema := m.choose(content, "response")
	s := valueOf(schema)
	_, name := locate(schema)
	isData := isJSON(media) || media == anyMedia
	produces := func(usual string) {
		if media != usual && !strings.Contains(media, "*") {
			m.produces.direct("produces", media)
		}
	}
	switch {
	case media == eventsMedia || name == "SseEmitter":
		return "iter.Seq2[" + m.readEvent(schema) + ", error]"
	case isBinary(s) || name == "StreamingResponseBody":
	case is(s, openapi3.TypeString) && s.Format == "byte": // Spring sends a byte[] as it is
		produces(bytesMedia)
		return bytesType.name
	case is(s, openapi3.TypeString) && (!isData || m.catalog.typeOf(schema, m.name+"Result").name == stringType.name):
		produces(textMedia) // and a String too, even as application/json
		return stringType.name
	case isData:
		produces(jsonMedia)
		return m.use(m.catalog.typeOf(schema, m.name+"Result"), false).name
	case !isEmpty(s) && media != bytesMedia:
		m.comment.note("the response is %s, so the result is its bytes", media)
	}
	produces(bytesMedia)
	return "io.ReadCloser"
}

// readEvent returns the Go type of a server-sent event. springdoc describes a Flux
// as an array.
func (m *method) readEvent(schema *openapi3.SchemaRef) string {
	if s := valueOf(schema); is(s, openapi3.TypeArray) {
		schema = s.Items
	}
	s := valueOf(schema)
	_, name := locate(schema)
	switch {
	case hasShape(s, "data", "id event retry comment") && (len(s.Properties) > 1 || strings.HasPrefix(name, "ServerSentEvent")):
		return "httpapi.Event[" + m.use(m.catalog.typeOf(s.Properties["data"], m.name+"Event"), false).name + "]"
	case name == "SseEmitter" || strings.HasPrefix(name, "ServerSentEvent") || isEmpty(s):
		m.comment.note("the document does not describe the events; if they are JSON, put their type in place of string")
		return "httpapi.Event[string]"
	}
	return m.use(m.catalog.typeOf(schema, m.name+"Event"), false).name
}

// choose returns the media type that virga handles best, without its parameters.
func (m *method) choose(content openapi3.Content, of string) (media string, schema *openapi3.SchemaRef) {
	schemas := map[string]*openapi3.SchemaRef{}
	for _, key := range slices.Sorted(maps.Keys(content)) {
		media, _, _ := mime.ParseMediaType(key)
		if !strings.Contains(media, "/") {
			media = anyMedia
		}
		schemas[media] = cmp.Or(schemas[media], cmp.Or(content[key], new(openapi3.MediaType)).Schema)
	}
	rank := func(media string) int {
		return slices.Index([]bool{media == jsonMedia, isJSON(media), media == anyMedia, media == eventsMedia, isForm(media), true}, true)
	}
	all := slices.SortedFunc(maps.Keys(schemas), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
	media = all[0]
	if others := slices.DeleteFunc(all[1:], func(other string) bool { return isJSON(other) || other == anyMedia }); len(others) > 0 {
		m.comment.note("the %s is always %s, though the document also has %s", of, media, strings.Join(others, ", "))
	}
	return media, schemas[media]
}

func isJSON(media string) bool {
	return media == jsonMedia || strings.HasSuffix(media, "+json") && media != "application/stream+json"
}

func isForm(media string) bool { return media == encodedMedia || media == multipartMedia }

package springdoc

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
)

// requests returns valid and invalid requests, each as "METHOD TARGET [BODY]".
func requests() []string {
	all := []string{
		"GET /owners/1", "GET /owners/0", "GET /owners/99", "GET /owners/x", "DELETE /owners/1", "PUT /owners/1", "GET /nothing",
		"GET /owners/export?species=CAT", "GET /owners/export?species=CAT,DOG&limit=10", "GET /owners/export?species=CAT&limit=",
		"GET /owners/export", "GET /owners/export?species=COW", "GET /owners/export?species=CAT&limit=11", "GET /owners/export?species=",
		"GET /owners/1/visits?from=2030-01-31&type=x", "GET /owners/1/visits", "GET /owners/1/visits?from=soon",
		"GET /scans/paw", "POST /owners", "POST /owners {", "POST /owners {}", "POST /owners []", "PUT /visits/1 {}",
	}
	for query := range strings.FieldsSeq(`name=ab&species=CAT&minPets=1&insured=true name=a name= species=cat species= minPets=0 minPets= minPets=x
		insured=maybe page=1&size=7&sort=name,desc`) {
		all = append(all, "GET /owners/search?"+query)
	}
	for query := range strings.FieldsSeq(`x page=1 page=8 page=9 page=99 page=-1 page=x page= page=1.5 page=2147483646 page=2147483648 page=1&page=2 page=%2B1 page=%201
		size=1 size=45 size=0 size=-1 size=x size= size=2000 size=2001 size=99999999999 page=1&size=0 page=2&size=20
		sort= sort=, sort=a sort=a,desc sort=a,DESC sort=a,asc sort=a,b sort=a,b,desc sort=a,desc&sort=b sort=&sort=b sort=&sort= sort=a.b sort=a,sideways
		sort=desc sort=,desc sort=a,,desc sort=a, sort=a,desc,ignorecase sort=a,ignorecase sort=a,ignorecase,desc sort=a,desc,asc sort=a,asc,desc sort=a&sort=a,desc sort=.`) {
		all = append(all, "GET /owners?"+query)
	}
	for members := range strings.FieldsSeq(`"name":"" "name":null "name":"123456789012345678901234567890" "name":"1234567890123456789012345678901"
		"insured":null "insured":true "email":"" "email":"a@example.com" "email":"a" "email":null "telephone":"123" "telephone":"12" "telephone":"123x" "telephone":""
		"rating":0 "rating":5 "rating":6 "rating":-1 "rating":"x" "rating":2147483648 "credit":0.01 "credit":0 "credit":0.009 "credit":1000 "credit":"1.50" "credit":"x" "credit":""
		"pets":[] "pets":[{"name":"a","species":"CAT","age":0,"born":"2030-01-31"}] "pets":[{}] "pets":[{"name":"a","species":"COW"}]
		"pets":[{"name":"a","species":"CAT","age":-1}] "pets":[{"name":"a","species":"CAT","born":"2030-02-30"}]
		"pets":[{"name":"a","species":"CAT"},{"name":"b","species":"CAT"},{"name":"c","species":"CAT"}]
		"referredBy":{"name":"b","insured":true} "referredBy":{} "referredBy":null "unknown":1`) {
		body := map[string]json.RawMessage{"name": json.RawMessage(`"a"`), "insured": json.RawMessage("false")}
		_ = json.Unmarshal([]byte("{"+members+"}"), &body)
		text, _ := json.Marshal(body)
		all = append(all, "POST /owners "+string(text))
	}
	for members := range strings.FieldsSeq(`"id":"x" "scan":"!" "takes":"soon" "labels":["a"] "doses":{"a":"x"} "booked":"x"`) {
		all = append(all, "PUT /visits/0f8fad5b-d9cb-469f-a165-70867728950e {"+members+"}")
	}
	return all
}

func compare(t *testing.T, java, replacement string) {
	for _, request := range requests() {
		if want, got := send(t, java, request), send(t, replacement, request); got != want {
			t.Errorf("%s\nJava: %.700s\nGo:   %.700s", request, want, got)
		}
	}
}

// send returns what must be the same for both services: the status, and for a success
// the media type and the meaning of the body.
func send(t *testing.T, base, request string) string {
	t.Helper()
	parts := append(strings.SplitN(request, " ", 3), "")
	req, err := http.NewRequestWithContext(t.Context(), parts[0], base+parts[1], strings.NewReader(parts[2]))
	if err != nil {
		t.Fatal(err)
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "X-Tenant": {"acme"}}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Sprint(resp.StatusCode)
	}
	var value any
	if json.Unmarshal(body, &value) == nil {
		// Go writes the members of both kinds of page.
		switch page, _ := value.(map[string]any); req.URL.Path {
		case "/clinic/owners":
			delete(page, "page")
		case "/clinic/owners/search":
			value = map[string]any{"content": page["content"], "page": page["page"]}
		}
		body, _ = json.Marshal(withoutNulls(value))
	}
	media, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	return fmt.Sprintf("%d %s %s", resp.StatusCode, media, body)
}

// withoutNulls removes the members that Jackson writes as null and Go leaves out.
func withoutNulls(value any) any {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, member any) bool { return withoutNulls(member) == nil })
	case []any:
		for _, item := range value {
			withoutNulls(item)
		}
	}
	return value
}

package springdoc

import (
	"encoding/json"
	"errors"
	"io"
	"iter"
	"math"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/interop/springdoc/testdata/clinic"
)

// expect returns a function that checks the results of a call.
func expect[T any](t *testing.T, want T) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		if err != nil || !reflect.DeepEqual(got, want) {
			gotText, _ := json.Marshal(got)
			wantText, _ := json.Marshal(want)
			t.Errorf("got %s, %v\nwant %s", gotText, err, wantText)
		}
	}
}

func collect[T any](events iter.Seq2[T, error], err error) (all []T, _ error) {
	if err != nil {
		return nil, err
	}
	for event, err := range events {
		if err != nil {
			return all, err
		}
		all = append(all, event)
	}
	return all, nil
}

// call uses every generated method on the service at url.
func call(t *testing.T, c *client.Client, url string) {
	callOwners(t, clinic.NewOwnerAPIClient(c, clinic.OwnerAPIFallback{}, client.WithURL(url)))
	callVisits(t, clinic.NewVisitAPIClient(c, clinic.VisitAPIFallback{}, client.WithURL(url)))
}

func callOwners(t *testing.T, api clinic.OwnerAPI) {
	ctx := t.Context()
	expect(t, page("all", httpapi.Pageable{Size: 5, Sort: []httpapi.Order{{Property: "name"}}}))(api.List(ctx, httpapi.Pageable{}))
	last := httpapi.Pageable{Page: 4, Size: 10, Sort: []httpapi.Order{{Property: "city", Descending: true}, {Property: "name", IgnoreCase: true}}}
	expect(t, page("all", last))(api.List(ctx, last))
	query := clinic.SearchQuery{Name: new("a&b"), Species: clinic.PetSpeciesGuineaPig, Insured: new(false)}
	second := httpapi.Pageable{Page: 1, Size: 3}
	expect(t, page("a&b GUINEA_PIG null false", second))(api.Search(ctx, query, second))

	expect(t, owner(7, "all"))(api.Get(ctx, 7))
	if _, err := api.Get(ctx, 99); !errors.Is(err, httpapi.NewError(http.StatusNotFound, "", "")) {
		t.Errorf("an unknown owner: %v", err)
	}
	full := clinic.Owner{
		Name: "Zoë", Email: new(""), Telephone: new("555"), Insured: new(false), Rating: new(int32(0)), Credit: new(json.Number("0.10")),
		Pets: []clinic.Pet{{Name: "Rex", Species: clinic.PetSpeciesDog, Age: new(int32(0))}}, ReferredBy: &clinic.Owner{Name: "Al", Insured: new(true)},
	}
	created, err := api.Create(ctx, full)
	expect(t, full)(created.Body, err)
	if created.Status != http.StatusCreated || created.Header.Get("Location") != "/clinic/owners/46" {
		t.Errorf("got %d, %v", created.Status, created.Header)
	}
	if _, err := api.Create(ctx, clinic.Owner{}); !errors.Is(err, httpapi.NewError(http.StatusBadRequest, "", "")) {
		t.Errorf("an empty owner: %v", err)
	}
	if err := api.Delete(ctx, 7); err != nil { //nolint:staticcheck // the document deprecates it
		t.Error(err)
	}
	expect(t, "acme,3,2\n")(api.Export(ctx, "acme", 3, []clinic.PetSpecies{clinic.PetSpeciesCat, clinic.PetSpeciesDog}))
}

func callVisits(t *testing.T, api clinic.VisitAPI) {
	ctx, id := t.Context(), uuid.MustParse("0f8fad5b-d9cb-469f-a165-70867728950e")
	day, instant := httpapi.LocalDate(time.Date(2030, 1, 31, 0, 0, 0, 0, time.UTC)), time.Date(2030, 1, 31, 10, 15, 30, 5, time.UTC)
	absent := clinic.Visit{}
	zero := clinic.Visit{
		ID: new(uuid.Nil), Number: new(int64(0)), Paid: new(false), Weight: new(0.0), Fee: new(json.Number("0")), Note: new(""), Takes: new(time.Duration(0)),
		Scan: []byte{}, Labels: []string{}, Doses: map[string]int32{}, Extra: map[string]json.RawMessage{},
	}
	full := clinic.Visit{
		ID: &id, Number: new(int64(math.MaxInt64)), Paid: new(true), Weight: new(0.1), Fee: new(json.Number("12345678901234567890.10")), Note: new("é"),
		Day: &day, Opens: new("08:30:15"), Starts: &instant, Booked: &instant, Takes: new(90 * time.Second), Scan: []byte{0, 255},
		Labels: []string{"a"}, Doses: map[string]int32{"a": 1}, Extra: map[string]json.RawMessage{"a": json.RawMessage("[9007199254740993]")},
	}
	for _, visit := range []clinic.Visit{absent, zero, full} {
		expect(t, visit)(api.Replace(ctx, id, visit))
	}
	expect(t, []string{"2030-01-31", "null"})(api.List(ctx, "any", day, nil))
	expect(t, []string{"2030-01-31", ""})(api.List(ctx, "any", day, new("")))
	expect(t, "paw:bytes")(api.Upload(ctx, "paw", httpapi.File{Name: "paw.png", Content: strings.NewReader("bytes")}))
	expect(t, clinic.Reminder{Text: new("a b")})(api.Remind(ctx, new("a b")))
	expect(t, []clinic.Reminder{{Text: new("first")}, {Text: new("second")}})(collect(api.Reminders(ctx)))
	expect(t, []httpapi.Event[string]{{ID: "1", Name: "due", Data: `{"text":"first"}`}})(collect(api.NamedReminders(ctx)))

	scan, err := api.Download(ctx, "paw")
	if err != nil {
		t.Fatal(err)
	}
	defer scan.Close()
	expect(t, []byte("paw"))(io.ReadAll(scan))
}

package httpapi_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/httpapi"
)

type visit struct {
	Day httpapi.LocalDate     `json:"day,omitzero"`
	At  httpapi.LocalDateTime `json:"at,omitzero"`
}

func ExampleLocalDate() {
	evening := time.Date(2030, time.January, 31, 23, 30, 0, 0, time.FixedZone("", -5*60*60))
	data, _ := json.Marshal(visit{Day: httpapi.LocalDate(evening), At: httpapi.LocalDateTime(evening)})
	fmt.Println(string(data))
	// Output: {"day":"2030-01-31","at":"2030-01-31T23:30:00"}
}

func TestLocalTimesReadEveryForm(t *testing.T) {
	for text, want := range map[string]string{
		`{"day":[2030,1,31],"at":[2030,1,31,10,15,30,5]}`:                `{"day":"2030-01-31","at":"2030-01-31T10:15:30.000000005"}`,
		`{"day":"2030-01-31T23:00-05:00","at":"2030-01-31T23:00-05:00"}`: `{"day":"2030-01-31","at":"2030-02-01T04:00:00"}`,
		`{"day":null,"at":null}`:                                         `{}`,
	} {
		var v visit
		err := json.Unmarshal([]byte(text), &v)
		if got, _ := json.Marshal(v); err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
	for _, text := range []string{`{"day":"2030-02-31"}`, `{"day":20000}`, `{"day":[10000,1,1]}`, `{"at":"9999-12-31T23:00-05:00"}`} {
		if err := json.Unmarshal([]byte(text), new(visit)); err == nil {
			t.Errorf("%s was read", text)
		}
	}
}

func TestABlankLocalTimeIsNull(t *testing.T) {
	type form struct {
		Day   *httpapi.LocalDate     `json:"day"`
		At    *httpapi.LocalDateTime `json:"at"`
		Plain visit                  `json:"plain"`
	}
	s := serve(t, "/", httpapi.Handle(http.StatusOK, func(p *httpapi.Params) (f form) {
		httpapi.BindBody(&f, p)
		return f
	}, echo[form]))
	post := func(body string) (*http.Response, string) {
		return s.do(http.MethodPost, "/", strings.NewReader(body), "Content-Type", "application/json")
	}
	if _, got := post(`{"day":"","at":"","plain":{"day":"","at":""}}`); got != `{"day":null,"at":null,"plain":{}}` {
		t.Errorf("got %s", got)
	}
	resp, _ := post(`{"day":"2030-13-01"}`)
	wantError(t, resp, http.StatusBadRequest, `field "day": want a date such as`)
}

func TestLocalTimesKeepTheirClockInADatabase(t *testing.T) {
	inTokyo := time.Date(2030, 1, 31, 1, 15, 30, 0, time.FixedZone("", 9*3600))
	for _, column := range []any{inTokyo, "2030-01-31 01:15:30", []byte("2030-01-31T01:15:30")} {
		var day httpapi.LocalDate
		var at httpapi.LocalDateTime
		dayErr, atErr := day.Scan(column), at.Scan(column)
		dayValue, _ := day.Value()
		atValue, _ := at.Value()
		if dayErr != nil || atErr != nil || dayValue != "2030-01-31" || atValue != "2030-01-31 01:15:30" {
			t.Errorf("%v is stored again as %v (%v) and %v (%v)", column, dayValue, dayErr, atValue, atErr)
		}
	}
	if err := new(httpapi.LocalDate).Scan(nil); err == nil {
		t.Error("NULL is taken for a date")
	}
}

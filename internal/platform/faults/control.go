package faults

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/virga/virga/httpapi"
)

const maxDelay = 24 * time.Hour

// Control lets another process replace the fault, with a POST such as
// {"delayMs":3000}. It checks no credentials.
func (i *Injector) Control() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var f struct {
			DelayMs int64
			Status  int
		}
		body := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10))
		body.DisallowUnknownFields()
		err := body.Decode(&f)
		valid := f.DelayMs >= 0 && f.DelayMs <= maxDelay.Milliseconds() && (f.Status == 0 || f.Status >= 400 && f.Status <= 599)
		if r.Method != http.MethodPost || err != nil || !valid {
			httpapi.WriteError(w, r, httpapi.NewError(http.StatusBadRequest, "bad_fault",
				"want a POST of a JSON object with delayMs (up to a day) or status (400 to 599)"))
			return
		}
		i.Set(Fault{Delay: time.Duration(f.DelayMs) * time.Millisecond, Status: f.Status})
	})
}

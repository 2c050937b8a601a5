package faults

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/virga/virga/httpapi"
)

const maxDelay = 24 * time.Hour

// wireFault is a Fault in JSON.
type wireFault struct {
	DelayMs int64   `json:"delayMs"`
	Status  int     `json:"status"`
	Drop    bool    `json:"drop"`
	Share   float64 `json:"share"`
}

func (f wireFault) valid() bool {
	return f.DelayMs >= 0 && f.DelayMs <= maxDelay.Milliseconds() &&
		(f.Status == 0 || f.Status >= 400 && f.Status <= 599) && f.Share >= 0 && f.Share <= 1
}

// Control lets another process read the fault with a GET, and replace it with a
// POST such as {"delayMs":3000}. It checks no credentials.
func (i *Injector) Control() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			var f wireFault
			body := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10))
			body.DisallowUnknownFields()
			if body.Decode(&f) != nil || !f.valid() {
				httpapi.WriteError(w, r, httpapi.NewError(http.StatusBadRequest, "bad_fault",
					"want a JSON object with any of delayMs (up to a day), status (400 to 599), drop and share (0 to 1)"))
				return
			}
			i.Set(Fault{time.Duration(f.DelayMs) * time.Millisecond, f.Status, f.Drop, f.Share})
		}
		f := i.Fault()
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(wireFault{f.Delay.Milliseconds(), f.Status, f.Drop, f.Share}) // fails only if the caller has left
	})
}

package bus

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
)

// RefreshHandler serves Spring's busrefresh endpoint. It checks no
// credentials. The destination is the path value or the parameter named
// "destination", with each "/" read as ":", so mount it at
// "POST /actuator/busrefresh" and "POST /actuator/busrefresh/{destination...}".
//
// It answers 204 once a server has the event, 503 if none has yet, and 502 if
// one refused. With the parameter "wait" it answers 200 with the [Report] of
// [Bus.Collect].
func (b *Bus) RefreshHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "a bus refresh needs POST", http.StatusMethodNotAllowed)
			return
		}
		// A destination that cannot be read must not be taken to mean every instance.
		if err := r.ParseForm(); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		destination := cmp.Or(r.PathValue("destination"), r.Form.Get("destination"))
		destination = strings.ReplaceAll(strings.Trim(destination, "/"), "/", ":")

		var (
			report Report
			err    error
		)
		wait := r.Form.Has("wait") && r.Form.Get("wait") != "false"
		if wait {
			report, err = b.Collect(r.Context(), destination, Expect{})
		} else {
			err = b.Refresh(r.Context(), destination)
		}
		switch {
		case errors.Is(err, ErrDestination):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, ErrRejected):
			http.Error(w, err.Error(), http.StatusBadGateway)
		case err != nil:
			http.Error(w, err.Error()+"; the event is kept until the bus is back", http.StatusServiceUnavailable)
		case wait:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(report) // it fails only if the client has disconnected
		default:
			w.WriteHeader(http.StatusNoContent)
		}
	})
}

package demo

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/virga/virga/examples/shop-business/business"
)

const controlTimeout = 10 * time.Second

// controls returns the handler that the dashboard serves at /api/demo, behind
// its access check.
func (s *shop) controls() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/demo", s.serveStatus)
	mux.HandleFunc("POST /api/demo/instances/{which}/{mode}", s.serveMode)
	mux.HandleFunc("POST /api/demo/coupons/{position}", s.serveCoupons)
	return mux
}

func (s *shop) serveStatus(w http.ResponseWriter, _ *http.Request) {
	var status struct {
		Instances  []userCentreStatus `json:"instances"`
		Coupons    string             `json:"coupons"`
		Refusal    string             `json:"couponRefusal,omitempty"`
		Offer      *business.Offer    `json:"offer"`
		Answers    []string           `json:"answers"`
		Experiment []trial            `json:"experiment"`
	}
	for i := range s.users {
		status.Instances = append(status.Instances, s.users[i].status())
	}
	status.Coupons, status.Refusal = s.coupons.get()
	status.Experiment = s.experiment.status()
	status.Answers, status.Offer = s.customers.latest()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(status) // fails only if the client has disconnected
}

func (s *shop) serveMode(w http.ResponseWriter, r *http.Request) {
	which, mode := r.PathValue("which"), r.PathValue("mode")
	chosen := s.users[:]
	if n, err := strconv.Atoi(which); err == nil && n >= 1 && n <= len(chosen) {
		chosen = chosen[n-1 : n]
	} else if which != "all" {
		http.Error(w, "the user centres are 1, 2, 3 and all", http.StatusNotFound)
		return
	}
	if faultOf[mode] == "" && mode != killed {
		http.Error(w, "a user centre can slow, fail, kill or heal", http.StatusNotFound)
		return
	}
	var changes errgroup.Group
	for i := range chosen {
		changes.Go(func() error { return chosen[i].set(mode) })
	}
	writeResult(w, changes.Wait())
}

func (s *shop) serveCoupons(w http.ResponseWriter, r *http.Request) {
	position := r.PathValue("position")
	if couponValues[position] == "" {
		http.Error(w, "the switch can be old, new or broken", http.StatusNotFound)
		return
	}
	writeResult(w, s.coupons.set(s.ctx, position))
}

func writeResult(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

package dashboard

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func (r *rig) get(method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.ServeHTTP(w, httptest.NewRequestWithContext(r.t.Context(), method, target, nil))
	return w
}

func TestThePageIsWholeAndNeedsNothingFromOutside(t *testing.T) {
	r := newRig(t, Settings{})
	reference := regexp.MustCompile(`(?:src="|href="|from "\./)([^"]+)"`)
	forbidden := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(|https?://[^w]`)
	types := map[string]string{".js": "javascript", ".css": "text/css", ".svg": "image/svg"}
	files, _ := fs.Glob(assets, "assets/*")
	for _, file := range files {
		text, _ := fs.ReadFile(assets, file)
		if found := forbidden.Find(text); found != nil {
			t.Errorf("%s has %s", file, found)
		}
		for _, m := range reference.FindAllStringSubmatch(string(text), -1) {
			if w := r.get(http.MethodGet, "/"+m[1]); w.Code != http.StatusOK || !strings.Contains(w.Header().Get("Content-Type"), types[path.Ext(m[1])]) {
				t.Errorf("%s needs %s, which gives %d %v", file, m[1], w.Code, w.Header())
			}
		}
	}
	if w := r.get(http.MethodGet, "/"); !strings.Contains(w.Body.String(), "main.js") || w.Header().Get("Content-Security-Policy") != contentPolicy {
		t.Errorf("the page is %d %v", w.Code, w.Header())
	}
}

func TestThereAreNoControlsOutsideTheDemo(t *testing.T) {
	r := newRig(t, Settings{})
	if w := r.get(http.MethodPost, "/api/demo/instances/1/kill"); w.Code != http.StatusNotFound {
		t.Errorf("a control answers %d", w.Code)
	}
	if w := r.get(http.MethodGet, "/api/view"); w.Code != http.StatusOK || strings.Contains(w.Body.String(), "hasDemo") {
		t.Errorf("the view is %d %s", w.Code, w.Body)
	}
}

// A stalledViewer accepts nothing until it is let go.
type stalledViewer struct {
	*httptest.ResponseRecorder
	stalled, release chan struct{}
}

func (s stalledViewer) Write(p []byte) (int, error) {
	s.stalled <- struct{}{}
	<-s.release
	return len(p), nil
}

func TestStalledViewersHoldUpNothingAndCostInstancesNothing(t *testing.T) {
	const viewers = 50
	r := newRig(t, Settings{})
	shop := r.serve("shop", caller(10, 0, "closed", 1))
	r.settled("", 1)
	stalled, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	for range viewers {
		go r.ServeHTTP(stalledViewer{httptest.NewRecorder(), stalled, release}, httptest.NewRequest(http.MethodGet, "/api/view", nil))
		<-stalled
	}

	before, asked := r.settled("", 1), shop.asked.Load()
	r.serve("late", healthy())
	after := r.await("", func(v view) bool { return v.Totals.Instances == 2 && shop.asked.Load() > asked+5 })
	asked = shop.asked.Load() - asked
	now := r.await("", func(v view) bool { return v.At > after.At+v.Step })
	if intervals := (now.At - before.At) / now.Step; asked > intervals+intervals/10+2 {
		t.Errorf("%d requests in %d intervals", asked, intervals)
	}
}

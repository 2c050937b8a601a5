package observe_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/observe"
)

func TestCallsHaveMicrometersNames(t *testing.T) {
	o := newObserver(t, observe.Settings{}, observe.Options{})
	c := newClient(t, o, backend(t, answering(http.StatusNotFound)))
	_, _ = getUser(c).Call(t.Context(), struct{}{})
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPut, "http://users/secret/7", nil)
	if resp, err := c.RoundTrip(req); err == nil {
		resp.Body.Close()
	}
	o.ClientHooks().CallEnd(t.Context(), client.Call{Service: "gone", Method: "GET", Err: client.ErrNoInstance})
	const name = "http_client_requests_seconds_count"
	expectSeries(t, o,
		name+`{client_name="users",error="none",exception="none",method="GET",outcome="CLIENT_ERROR",status="404",uri="/user"} 1`,
		name+`{client_name="users",error="none",exception="none",method="PUT",outcome="CLIENT_ERROR",status="404",uri="none"} 1`,
		name+`{client_name="gone",error="no-instance",exception="no-instance",method="GET",outcome="UNKNOWN",status="CLIENT_ERROR",uri="none"} 1`)

	o.ClientHooks().ServiceGone("gone")
	if page := linesOf(scrape(o), "http_client"); strings.Contains(page, "gone") {
		t.Errorf("a service that is gone still has series:\n%s", page)
	}
}

func TestTheLongestTimeFadesAfterThreeMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newObserver(t, observe.Settings{}, observe.Options{})
		for _, step := range []struct {
			took time.Duration
			want string
		}{{5 * time.Second, "5"}, {2 * time.Second, "5"}, {time.Second, "5"}, {0, "2"}, {0, "1"}, {0, "0"}} {
			o.ClientHooks().CallEnd(t.Context(), client.Call{Method: "GET", Status: 200, Duration: step.took})
			for range 2 {
				if got := linesOf(scrape(o), "http_client_requests_seconds_max"); !strings.HasSuffix(got, "} "+step.want+"\n") {
					t.Errorf("got %s, want %s", got, step.want)
				}
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestBuckets(t *testing.T) {
	o := newObserver(t, observe.Settings{Distributions: map[string]observe.Distribution{
		observe.ServerRequests: {Percentiles: true},
		observe.ClientRequests: {Objectives: []time.Duration{70 * time.Millisecond, time.Second}},
	}}, observe.Options{})
	if got := o.Buckets(observe.ServerRequests); len(got) != 68 || !slices.Equal(got[:3], []float64{0.001, 0.001048576, 0.001398101}) || got[67] != 30 {
		t.Errorf("the percentile histogram has %d: %v", len(got), got)
	}
	if got := o.Buckets(observe.ClientRequests); len(got) != 15 || got[6] != 0.07 {
		t.Errorf("with objectives: %v", got)
	}
}

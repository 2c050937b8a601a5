package resilience_test

import (
	"bufio"
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/resilience"
)

// dashboardFields is what the Hystrix dashboard reads, by type and prefix.
var dashboardFields = map[string]map[string]string{
	"HystrixCommand": {
		"": `name currentTime reportingHosts group threadPool isCircuitBreakerOpen errorPercentage errorCount requestCount
			currentConcurrentExecutionCount rollingMaxConcurrentExecutionCount latencyExecute_mean latencyTotal_mean latencyExecute latencyTotal`,
		"rollingCount": `Success Failure Timeout ShortCircuited ThreadPoolRejected SemaphoreRejected BadRequests ExceptionsThrown
			ResponsesFromCache CollapsedRequests Emit FallbackSuccess FallbackFailure FallbackRejection FallbackMissing FallbackEmit`,
		"propertyValue_circuitBreaker":     `RequestVolumeThreshold SleepWindowInMilliseconds ErrorThresholdPercentage ForceOpen ForceClosed Enabled`,
		"propertyValue_executionIsolation": `Strategy ThreadTimeoutInMilliseconds ThreadInterruptOnTimeout ThreadPoolKeyOverride SemaphoreMaxConcurrentRequests`,
		"propertyValue_": `executionTimeoutInMilliseconds fallbackIsolationSemaphoreMaxConcurrentRequests
			metricsRollingStatisticalWindowInMilliseconds requestCacheEnabled requestLogEnabled`,
	},
	"HystrixThreadPool": {
		"":               `name currentTime reportingHosts rollingCountThreadsExecuted rollingMaxActiveThreads rollingCountCommandRejections`,
		"current":        `ActiveCount CompletedTaskCount CorePoolSize LargestPoolSize MaximumPoolSize PoolSize QueueSize TaskCount`,
		"propertyValue_": `queueSizeRejectionThreshold metricsRollingStatisticalWindowInMilliseconds`,
	},
	"HystrixCollapser": {
		"":               `name currentTime reportingHosts batchSize_mean batchSize`,
		"rollingCount":   `RequestsBatched Batches ResponsesFromCache`,
		"propertyValue_": `requestCacheEnabled maxRequestsInBatch timerDelayInMilliseconds`,
	},
}

func TestStreamCarriesEveryField(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const name = "line\n\ndata: <b>"
		set := emptySet(t)
		cmd := define(t, set, resilience.Spec{Name: name, Group: "users"})
		_, _ = resilience.NewCollapser(cmd.Circuit(), resilience.CollapserSpec[int, int]{
			Batch: func(context.Context, []int) (map[int]int, error) { return nil, nil },
		})
		_, _ = cmd.Do(t.Context(), sleeper(200*time.Millisecond), nil)
		_, _ = cmd.Do(t.Context(), fail, nil)
		_, _ = cmd.Do(t.Context(), hang, spare)

		w := httptest.NewRecorder()
		time.AfterFunc(1200*time.Millisecond, set.Close)
		set.StreamHandler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		want(t, "content type", w.Header().Get("Content-Type"), "text/event-stream;charset=UTF-8")
		want(t, "pings", strings.Count(w.Body.String(), "ping: \n\n"), 3)

		events := map[string]map[string]any{}
		for block := range strings.SplitSeq(w.Body.String(), "\n\n") {
			if data, ok := strings.CutPrefix(block, "data: "); ok {
				var event map[string]any
				if err := json.Unmarshal([]byte(data), &event); err != nil {
					t.Fatal(err)
				}
				events[event["type"].(string)] = event
			}
		}
		for kind, byPrefix := range dashboardFields {
			for prefix, fields := range byPrefix {
				for field := range strings.FieldsSeq(fields) {
					if _, ok := events[kind][prefix+field]; !ok {
						t.Errorf("%s lacks %s%s", kind, prefix, field)
					}
				}
			}
		}
		for field, value := range map[string]any{
			"name": name, "threadPool": "users", "requestCount": 3.0, "errorPercentage": 66.0, "rollingCountTimeout": 1.0,
			"rollingCountFallbackMissing": 1.0, "rollingCountFallbackSuccess": 1.0, "rollingCountExceptionsThrown": 1.0,
			"latencyExecute_mean": 400.0, "isCircuitBreakerOpen": false, "propertyValue_executionIsolationThreadPoolKeyOverride": nil,
		} {
			want(t, field, events["HystrixCommand"][field], value)
		}
		want(t, "slowest", events["HystrixCommand"]["latencyTotal"].(map[string]any)["100"], any(1000.0))
		want(t, "tasks", events["HystrixThreadPool"]["currentCompletedTaskCount"], any(3.0))
	})
}

// stalledViewer never takes what is written to it.
type stalledViewer struct {
	*httptest.ResponseRecorder
	stalled, gone chan struct{}
}

func (v stalledViewer) Write([]byte) (int, error) {
	close(v.stalled)
	<-v.gone
	return 0, errBoom
}

func TestStalledViewerHoldsOnlyItsOwnPlace(t *testing.T) {
	set := newSet(t, resilience.Config{Stream: resilience.StreamSettings{MaxConnections: 2, Interval: time.Millisecond}}, resilience.Options{})
	cmd := define(t, set, resilience.Spec{Name: "quotes", Settings: resilience.Settings{Timeout: testkit.MaxWait}})
	viewer := stalledViewer{httptest.NewRecorder(), make(chan struct{}), make(chan struct{})}
	defer close(viewer.gone)
	go set.StreamHandler().ServeHTTP(viewer, httptest.NewRequest(http.MethodGet, "/", nil))
	<-viewer.stalled

	server := httptest.NewServer(set.StreamHandler())
	defer server.Close()
	watch := func() *http.Response {
		resp, err := server.Client().Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { resp.Body.Close() })
		return resp
	}
	second := watch()
	want(t, "a third viewer's status", watch().StatusCode, http.StatusServiceUnavailable)
	_, _ = cmd.Do(t.Context(), succeed, nil)
	lines := bufio.NewScanner(second.Body)
	for !strings.Contains(lines.Text(), `"currentCompletedTaskCount":1`) {
		if !lines.Scan() {
			t.Fatalf("the stream ended: %v", lines.Err())
		}
	}
	second.Body.Close()
	testkit.Eventually(t, "the place to be free", func() bool { return watch().StatusCode == http.StatusOK })
	set.Close()
}

func TestLatencyPercentilesAndExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cmd := command(t, resilience.Settings{Isolation: resilience.Semaphore})
		random := rand.New(rand.NewPCG(5, 9))
		var took []time.Duration
		for range 1000 {
			d := time.Duration(math.Pow(10, 1+4*random.Float64())) * time.Microsecond
			took = append(took, d)
			_, _ = cmd.Do(t.Context(), sleeper(d), nil)
		}
		slices.Sort(took)
		d := cmd.Circuit().Stats().Execution
		for rank, got := range map[int]time.Duration{1: d.Min, 250: d.P25, 500: d.P50, 750: d.P75, 900: d.P90, 950: d.P95, 990: d.P99, 995: d.P995, 1000: d.Max} {
			if exact := took[rank-1]; (got - exact).Abs() > exact/15 {
				t.Errorf("latency of rank %d = %v, want about %v", rank, got, exact)
			}
		}
		time.Sleep(time.Minute)
		stats := cmd.Circuit().Stats()
		if len(stats.Outcomes) != 0 || stats.Requests != 0 || stats.Execution.Max != 0 {
			t.Errorf("stats after the windows have passed = %+v", stats)
		}
	})
}

// pipeViewer is a connection whose other end reads nothing.
type pipeViewer struct {
	net.Conn
	header http.Header
}

func (v pipeViewer) Header() http.Header { return v.header }
func (pipeViewer) WriteHeader(int)       {}

func TestStalledViewerIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := net.Pipe()
		defer theirs.Close()
		start := time.Now()
		emptySet(t).StreamHandler().ServeHTTP(pipeViewer{ours, http.Header{}}, httptest.NewRequest(http.MethodGet, "/", nil))
		want(t, "dropped after", time.Since(start), 10*time.Second)
	})
}

package netflix

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

const ms = time.Millisecond

// An experiment is one call to a service of two instances. The command's timeout
// is 3000 ms.
type experiment struct {
	service, method string
	// keys are lines of YAML, in which SERVICE stands for the name.
	keys []string
	// backend serves each attempt in turn, and its last handler any further ones.
	backend []http.HandlerFunc
	// virga is zero where it does the same as Java.
	java, virga outcome
	// uninterrupted is virga's with interruptOnTimeout=false, where that differs.
	uninterrupted outcome
}

// An outcome is what the caller and the backends see of a call.
type outcome struct {
	answer string // "ok", "fallback" or "error"
	after  time.Duration
	// attempts has a letter for each: A for the first one's instance, B for the other.
	attempts string
	// lastLeft is when the caller closed the last attempt, if it did not wait for it.
	lastLeft time.Duration
}

func experiments() []experiment {
	slow, quick := answerAfter(5300*ms), answerAfter(0)
	backend := func(attempts ...http.HandlerFunc) []http.HandlerFunc { return attempts }
	const roundRobin = "SERVICE.ribbon.NFLoadBalancerRuleClassName: com.netflix.loadbalancer.RoundRobinRule"
	const short = "SERVICE.ribbon.ReadTimeout: 1200"
	return []experiment{{
		// The timeout experiment of "virga demo".
		service: "shop-user-center", method: "GET", backend: backend(slow),
		keys:          []string{"SERVICE.ribbon.ReadTimeout: 4000", "SERVICE.ribbon.ConnectTimeout: 3000"},
		java:          outcome{"fallback", 3000 * ms, "AB", 8000 * ms},
		virga:         outcome{"fallback", 3000 * ms, "A", 3000 * ms},
		uninterrupted: outcome{"fallback", 3000 * ms, "AB", 8000 * ms},
	}, {
		service: "tuned", method: "GET", keys: []string{short, roundRobin}, backend: backend(slow, quick),
		java: outcome{"ok", 1200 * ms, "AB", 0},
	}, {
		service: "write", method: "POST", keys: []string{short}, backend: backend(slow, quick),
		java: outcome{"fallback", 1200 * ms, "A", 1200 * ms},
	}, {
		service: "retry-all", method: "POST", keys: []string{short, "SERVICE.ribbon.OkToRetryOnAllOperations: true"}, backend: backend(slow, quick),
		java: outcome{"ok", 1200 * ms, "AB", 0},
	}, {
		service: "retry-same", method: "GET", keys: []string{"SERVICE.ribbon.ReadTimeout: 500", "SERVICE.ribbon.MaxAutoRetries: 1"}, backend: backend(slow),
		java: outcome{"fallback", 2000 * ms, "AABB", 2000 * ms},
	}, {
		service: "no-retry", method: "GET", keys: []string{short, "SERVICE.ribbon.MaxAutoRetriesNextServer: 0"}, backend: backend(slow, quick),
		java: outcome{"fallback", 1200 * ms, "A", 1200 * ms},
	}, {
		service: "failing", method: "GET", backend: backend(answerStatus(500), quick),
		java: outcome{"fallback", 0, "A", 0},
	}, {
		// The rest are departures, which docs/migration.md lists.
		service: "unset-timeouts", method: "GET", backend: backend(answerAfter(2500 * ms)),
		java:  outcome{"fallback", 2000 * ms, "AB", 2000 * ms},
		virga: outcome{"ok", 2500 * ms, "A", 0},
	}, {
		service: "unavailable", method: "GET", backend: backend(answerStatus(503), quick),
		java:  outcome{"fallback", 0, "A", 0},
		virga: outcome{"ok", 0, "AB", 0},
	}, {
		service: "not-found", method: "GET", backend: backend(answerStatus(404)),
		java:  outcome{"fallback", 0, "A", 0},
		virga: outcome{"error", 0, "A", 0},
	}, {
		service: "broken-write", method: "POST", backend: backend(testkit.HangUp, quick),
		java:  outcome{"ok", 0, "AA", 0}, // HttpURLConnection sends it again
		virga: outcome{"fallback", 0, "A", 0},
	}, {
		service: "feign-block", method: "GET", keys: []string{short, "feign.client.config.SERVICE.connectTimeout: 2000"},
		backend: backend(answerAfter(2500*ms), quick),
		java:    outcome{"ok", 2500 * ms, "A", 0},
		virga:   outcome{"ok", 1200 * ms, "AB", 0},
	}, {
		service: "feign-read-timeout", method: "GET", keys: []string{"feign.client.config.SERVICE: {connectTimeout: 2000, readTimeout: 1200}"},
		backend: backend(slow, quick),
		java:    outcome{"fallback", 1200 * ms, "A", 1200 * ms},
		virga:   outcome{"ok", 1200 * ms, "AB", 0},
	}, {
		service: "command-key", method: "GET", backend: backend(answerAfter(2500 * ms)),
		keys:          []string{"SERVICE.ribbon.ReadTimeout: 4000", "hystrix.command.SERVICE.execution.isolation.thread.timeoutInMilliseconds: 1200"},
		java:          outcome{"ok", 2500 * ms, "A", 0},
		virga:         outcome{"fallback", 1200 * ms, "A", 1200 * ms},
		uninterrupted: outcome{"fallback", 1200 * ms, "A", 0},
	}}
}

func TestTimeoutsAndRetries(t *testing.T) {
	t.Parallel()
	yaml := []string{
		"feign.hystrix.enabled: true",
		"hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds: 3000",
		"hystrix.command.default.circuitBreaker.requestVolumeThreshold: 1000", // in Java the services share the circuits of one interface
	}
	recorders := map[string]*recorder{}
	for _, e := range experiments() {
		rec, servers := startRecorder(t, e.backend)
		recorders[e.service] = rec
		for _, line := range append(e.keys, "SERVICE.ribbon.listOfServers: "+servers) {
			yaml = append(yaml, strings.ReplaceAll(line, "SERVICE", e.service))
		}
	}
	file := writeConfig(t, strings.Join(yaml, "\n"))
	callers := map[string]string{
		"java":          spring.Netflix.Start(t, "feign", "spring.config.location="+file, "logging.level.com.netflix=warn").URL,
		"virga":         startVirga(t, caller(), file).URL(),
		"uninterrupted": startVirga(t, caller(), file, "--hystrix.command.default.execution.isolation.thread.interruptOnTimeout=false").URL(),
	}
	for _, e := range experiments() { // Java takes long over its first calls
		testkit.Eventually(t, "a call to "+e.service, func() bool {
			_, body := testkit.Answer(http.Get(callers["java"] + "/" + e.service + "/" + e.method + "/warm"))
			return body == "ok"
		})
	}

	var running sync.WaitGroup
	for _, e := range experiments() {
		virga := cmp.Or(e.virga, e.java)
		for name, want := range map[string]outcome{"java": e.java, "virga": virga, "uninterrupted": cmp.Or(e.uninterrupted, virga)} {
			running.Go(func() {
				if got := recorders[e.service].observe(callers[name]+"/"+e.service+"/"+e.method, name); !got.resembles(want) {
					t.Errorf("%s from %s: got %s, want %s", e.service, name, got, want)
				}
			})
		}
	}
	running.Wait()
}

// resembles allows for a busy machine, on which things happen late.
func (o outcome) resembles(want outcome) bool {
	near := func(got, want time.Duration) bool { return got > want-100*ms && got < want+900*ms }
	return o.answer == want.answer && o.attempts == want.attempts && near(o.after, want.after) && near(o.lastLeft, want.lastLeft)
}

func (o outcome) String() string {
	return fmt.Sprintf("%s after %v with attempts %s, the last left at %v", o.answer, o.after, o.attempts, o.lastLeft)
}

// caller is the Go twin of the program in feign.
func caller() service.App {
	return service.App{Name: "caller", Build: func(svc *service.Service) (http.Handler, error) {
		mux := http.NewServeMux()
		for _, e := range experiments() {
			method := client.NewMethod[string, string](client.NewAPI(svc.Client(), "Users", e.service), e.method, e.method+" /{id}",
				func(r *client.Request, id string) { r.Path("id", id) })
			method.Fallback = func(context.Context, string, error) (string, error) { return "fallback", nil }
			mux.HandleFunc("/"+e.service+"/"+e.method+"/{id}", func(w http.ResponseWriter, r *http.Request) {
				answer, err := method.Call(r.Context(), r.PathValue("id"))
				if err != nil {
					answer = "error"
				}
				fmt.Fprint(w, answer)
			})
		}
		return mux, nil
	}}
}

func answerAfter(delay time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(delay):
			fmt.Fprint(w, "ok")
		case <-r.Context().Done():
		}
	}
}

func answerStatus(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

// A recorder is the two instances of a service. It knows a call by its path.
type recorder struct {
	backend []http.HandlerFunc

	mu        sync.Mutex
	instances map[string][]string // that got the attempts
	left      map[string]time.Time
}

func startRecorder(t *testing.T, backend []http.HandlerFunc) (rec *recorder, servers string) {
	rec = &recorder{backend: backend, instances: map[string][]string{}, left: map[string]time.Time{}}
	a, b := httptest.NewServer(rec), httptest.NewServer(rec)
	t.Cleanup(a.Close)
	t.Cleanup(b.Close)
	return rec, a.Listener.Addr().String() + "," + b.Listener.Addr().String()
}

func (rec *recorder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := r.URL.Path[1:]
	if id == "warm" {
		fmt.Fprint(w, "ok")
		return
	}
	rec.mu.Lock()
	rec.instances[id] = append(rec.instances[id], r.Host)
	n := len(rec.instances[id])
	delete(rec.left, id)
	rec.mu.Unlock()

	rec.backend[min(n, len(rec.backend))-1](w, r)
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if r.Context().Err() != nil && n == len(rec.instances[id]) {
		rec.left[id] = time.Now()
	}
}

// observe makes a call, and waits until even a late retry has ended.
func (rec *recorder) observe(url, id string) (o outcome) {
	began := time.Now()
	_, o.answer = testkit.Answer(http.Get(url + "/" + id))
	o.after = time.Since(began).Round(ms)
	time.Sleep(time.Until(began.Add(10 * time.Second)))

	rec.mu.Lock()
	defer rec.mu.Unlock()
	for _, instance := range rec.instances[id] {
		o.attempts += string("AB"[min(slices.Index(rec.instances[id], instance), 1)])
	}
	if left, ok := rec.left[id]; ok {
		o.lastLeft = left.Sub(began).Round(ms)
	}
	return o
}

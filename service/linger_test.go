package service

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/httpapi"
)

func TestLinger(t *testing.T) {
	const s, ms = time.Second, time.Millisecond
	from := func(path, name, value string) *http.Request {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil)
		r.Header.Set(name, value)
		return r
	}
	java, virga := from("/", "User-Agent", "Java/17"), from("/", httpapi.TimeoutHeader, "5000")
	// every returns the times of calls, counted from the signal.
	every := func(period, from, to time.Duration) (times []time.Duration) {
		for at := from; at <= to; at += period {
			times = append(times, at)
		}
		return times
	}
	steady, sparse := every(100*ms, -s-50*ms, 200*s), every(7*s, -4*s, 200*s)
	eureka := shutdown{propagation: 70 * s}
	remote, pod := shutdown{propagation: 70 * s, remote: true}, shutdown{propagation: 70 * s, remote: true, inPod: true}

	for name, tt := range map[string]struct {
		shutdown
		request       *http.Request
		calls         []time.Duration
		deregistering time.Duration
		age           time.Duration // at the signal; an hour if zero
		want, drained time.Duration // from the signal
		warns         bool
	}{
		"idle":                        {shutdown: eureka, drained: 29 * s},
		"idle, beyond loopback":       {shutdown: remote, want: 5 * s, drained: 29 * s},
		"new, beyond loopback":        {shutdown: remote, age: 18 * s, want: 70 * s, drained: 84 * s},
		"new, on loopback":            {shutdown: eureka, age: 18 * s, drained: 29 * s},
		"steady Java":                 {shutdown: eureka, request: java, calls: steady, want: 70 * s, drained: 84 * s},
		"sparse Java":                 {shutdown: eureka, request: java, calls: sparse, want: 70 * s, drained: 84 * s},
		"Java, minutes ago":           {shutdown: eureka, request: java, calls: []time.Duration{-4 * time.Minute}, want: 70 * s, drained: 84 * s},
		"Java, long ago":              {shutdown: eureka, request: java, calls: []time.Duration{-6 * time.Minute}, drained: 29 * s},
		"Java, only after the signal": {shutdown: remote, request: java, calls: []time.Duration{4 * s}, want: 70 * s, drained: 84 * s},
		"Java, a slow registry":       {shutdown: eureka, request: java, calls: sparse, deregistering: 4 * s, want: 74 * s, drained: 88 * s},
		"Java, Ctrl-C on loopback":    {shutdown: shutdown{propagation: 70 * s, attended: true}, request: java, calls: sparse, drained: 29 * s},
		"Java in a pod":               {shutdown: pod, request: java, calls: sparse, deregistering: 4 * s, want: 15 * s, drained: 29 * s, warns: true},
		"Java in a pod with a linger": {shutdown: shutdown{linger: new(70 * s), inPod: true}, request: java, calls: sparse, want: 70 * s, drained: 100 * s},
		"Java, no registry":           {request: java, calls: steady, want: s, drained: 29 * s},
		"no client polls":             {shutdown: shutdown{propagation: 500 * ms}, request: java, calls: sparse, drained: 29 * s},
		"virga, leaving":              {shutdown: eureka, request: virga, calls: every(100*ms, -s, 2*s), want: 3 * s, drained: 29 * s},
		"virga, staying":              {shutdown: eureka, request: virga, calls: steady, want: 15 * s, drained: 29 * s},
		"sparse virga":                {shutdown: eureka, request: virga, calls: sparse, drained: 29 * s},
		"Consul's check":              {shutdown: eureka, request: from("/ping", "User-Agent", "Consul Health Check"), calls: steady, drained: 29 * s},
		"a scrape":                    {shutdown: eureka, request: from("/metrics", "User-Agent", "Prometheus/3.1"), calls: steady, drained: 29 * s},
		"any probe of /health":        {shutdown: eureka, request: from("/health", "User-Agent", "curl/8"), calls: steady, drained: 29 * s},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				seen := &traffic{start: time.Now()}
				age := cmp.Or(tt.age, time.Hour)
				tt.began = seen.start.Add(age)
				go func() {
					for _, at := range tt.calls {
						time.Sleep(time.Until(tt.began.Add(at)))
						seen.arrive(httptest.NewRecorder(), tt.request)
					}
				}()
				defer time.Sleep(time.Hour) // until the calls have ended
				time.Sleep(age + tt.deregistering)

				var log strings.Builder
				drained := tt.wait(t.Context(), seen, slog.New(slog.NewTextHandler(&log, nil))).Sub(tt.began)
				if got := time.Since(tt.began); got != tt.want || drained != tt.drained {
					t.Errorf("lingers until %v and drains until %v, want %v and %v", got, drained, tt.want, tt.drained)
				}
				if strings.Contains(log.String(), "WARN") != tt.warns {
					t.Errorf("the log is %q", log.String())
				}
			})
		})
	}
}

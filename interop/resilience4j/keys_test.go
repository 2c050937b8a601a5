package resilience4j

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/resilience"
)

const (
	instancesPerModule = 60
	exceptionLists     = 30
)

// A module has a line for each property, with the values to choose from.
type module struct {
	name, properties string
	// values returns what the Java application lists for an instance.
	values func(resilience.Settings) ([]any, *resilience.Backoff)
}

var modules = []module{
	{"circuitbreaker", `slidingWindowType COUNT_BASED TIME_BASED time-based
		slidingWindowSize 1 3 5 8 20
		minimumNumberOfCalls 1 2 4 7
		failureRateThreshold 20 33.333332 50 66.67 100
		slowCallRateThreshold 25 50 80
		slowCallDurationThreshold 100 200ms PT0.3S
		permittedNumberOfCallsInHalfOpenState 1 2 3 6
		automaticTransitionFromOpenToHalfOpenEnabled true false
		maxWaitDurationInHalfOpenState 0 512ms 2048
		waitDurationInOpenState 1024 2048ms PT4.096S
		enableExponentialBackoff true false
		exponentialBackoffMultiplier 1.5 2
		exponentialMaxWaitDurationInOpenState 5120 8s`,
		func(s resilience.Settings) ([]any, *resilience.Backoff) {
			w, kind := s.Breaker.Sliding, "COUNT_BASED"
			if w.Calls == 0 {
				kind = "TIME_BASED"
			}
			return []any{kind, cmp.Or(w.Calls, int(w.Period.Seconds())), w.MinimumCalls, float32(w.FailurePercent), float32(w.SlowPercent),
				w.SlowCall.Milliseconds(), w.Trials, w.AutoHalfOpen, w.MaxHalfOpen.Milliseconds()}, &w.Wait
		}},
	{"retry", `maxAttempts 1 2 5
		waitDuration 1000 2s
		enableExponentialBackoff true false
		exponentialBackoffMultiplier 1.2 3
		exponentialMaxWaitDuration 2500 4s
		enableRandomizedWait true false
		randomizedWaitFactor 0.2 0.8`,
		func(s resilience.Settings) ([]any, *resilience.Backoff) {
			return []any{s.Retry.Attempts}, &s.Retry.Wait
		}},
	{"timelimiter", `timeoutDuration 30000 45s PT1M
		cancelRunningFuture true false`,
		func(s resilience.Settings) ([]any, *resilience.Backoff) {
			return []any{s.Timeout.Milliseconds(), *s.InterruptOnTimeout}, nil
		}},
	{"ratelimiter", `limitForPeriod 1 10 500
		limitRefreshPeriod 100 1s 750us
		timeoutDuration 0 25ms 3s`,
		func(s resilience.Settings) ([]any, *resilience.Backoff) {
			return []any{s.RateLimit.Calls, s.RateLimit.Period, s.RateLimit.MaxWait.Milliseconds()}, nil
		}},
	{"bulkhead", `maxConcurrentCalls 1 10 200
		maxWaitDuration 0 20 1s`,
		func(s resilience.Settings) ([]any, *resilience.Backoff) {
			return []any{s.Bulkhead.MaxConcurrent, s.Bulkhead.MaxWait.Milliseconds()}, nil
		}},
	// The default size depends on the machine, so the default config sets both sizes.
	{"thread-pool-bulkhead", `coreThreadPoolSize 1 2
		maxThreadPoolSize 2 4 9
		queueCapacity 1 20`,
		func(s resilience.Settings) ([]any, *resilience.Backoff) {
			return []any{s.Bulkhead.MaxConcurrent, s.Bulkhead.Queue}, nil
		}},
}

func (m module) instance(i int) string { return fmt.Sprintf("%s-%d", m.name, i) }

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

// randomKeys returns YAML with configs that inherit from each other, instances of
// every module, and instances with lists of exceptions.
func randomKeys(rng *rand.Rand, g spring.Generation) string {
	var b strings.Builder
	for _, m := range modules {
		waits := map[string]bool{}
		write := func(section, name, base string) {
			waits[name] = waits[cmp.Or(base, "default")]
			fmt.Fprintf(&b, "resilience4j.%s.%s.%s:\n  eventConsumerBufferSize: 1\n", m.name, section, name)
			if base != "" {
				fmt.Fprintf(&b, "  %s: %s\n", spell(rng, "baseConfig"), base)
			}
			for line := range strings.Lines(m.properties) {
				words := strings.Fields(line)
				if words[0] == "waitDuration" && waits[name] && g == spring.Boot3 {
					continue // Resilience4j 2.2 may refuse to replace a retry's wait
				}
				if rng.IntN(2) == 0 || name == "default" && strings.HasSuffix(words[0], "PoolSize") {
					fmt.Fprintf(&b, "  %s: %s\n", spell(rng, words[0]), pick(rng, words[1:]...))
					waits[name] = waits[name] || words[0] == "waitDuration"
				}
			}
		}
		write("configs", "default", "")
		configs := []string{"default"}
		for i := range 5 {
			name := fmt.Sprint("shared", i)
			write("configs", name, pick(rng, configs...))
			configs = append(configs, name)
		}
		for i := range instancesPerModule {
			write("instances", m.instance(i), pick(rng, "", pick(rng, configs...)))
		}
	}
	for i := range exceptionLists {
		list := func() string {
			classes := exceptionClasses[clientOf(i)]
			return "[" + pick(rng, classes...) + ", " + pick(rng, classes...) + "]"
		}
		fmt.Fprintf(&b, "resilience4j.circuitbreaker.instances.lists-%d: {recordExceptions: %s, ignoreExceptions: %s}\n", i, list(), list())
		fmt.Fprintf(&b, "resilience4j.retry.instances.lists-%d: {retryExceptions: %s, ignoreExceptions: %s}\n", i, list(), list())
	}
	return b.String() + "resilience4j.circuitbreaker.configs.plain.minimumNumberOfCalls: 9\n" +
		"resilience4j.circuitbreaker.instances.on-plain.baseConfig: plain\n" +
		"resilience4j.circuitbreaker.instances.on-default.minimumNumberOfCalls: 9\n"
}

var capital = regexp.MustCompile("[A-Z]")

func spell(rng *rand.Rand, key string) string {
	return pick(rng, key, strings.ToLower(capital.ReplaceAllString(key, "-$0")))
}

// resolved is an instance's configuration in the Java application. Waits holds the
// range of each of the first waits, in milliseconds.
type resolved struct {
	Values json.RawMessage
	Waits  [][2]time.Duration
}

func canonical(t *testing.T, raw []byte) string {
	t.Helper()
	var values []any
	if err := json.Unmarshal(raw, &values); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(values)
}

func (w twins) compareConfiguration(t *testing.T) {
	for _, m := range modules {
		for i := range instancesPerModule {
			name := m.instance(i)
			java := fetchJSON[resolved](t, w.java+"/"+m.name+"/"+name, nil)
			values, backoff := m.values(w.config.For(resilience.Spec{Name: name}))
			ours, _ := json.Marshal(values)
			if got, want := canonical(t, ours), canonical(t, java.Values); got != want {
				t.Errorf("%s is %s, and in Java %s", name, got, want)
			}
			for n, want := range java.Waits {
				least, most := resilience.MaxDuration, time.Duration(0)
				for range 1000 {
					wait := backoff.Delay(n + 1)
					least, most = min(least, wait), max(most, wait)
				}
				// Both ranges are samples.
				slack := 5*time.Millisecond + (most-least)/8
				if (least-want[0]*time.Millisecond).Abs() > slack || (most-want[1]*time.Millisecond).Abs() > slack {
					t.Errorf("wait %d of %s is from %v to %v, and in Java %d ms", n+1, name, least, most, want)
					break
				}
			}
		}
	}
}

// A config with no baseConfig inherits from the default. Resilience4j's breakers
// stopped doing so between the two generations, and its other modules did not.
func (w twins) compareNamedConfigs(t *testing.T) {
	java := func(name string) string {
		return string(fetchJSON[resolved](t, w.java+"/circuitbreaker/"+name, nil).Values)
	}
	if inherits := java("on-plain") == java("on-default"); inherits != (w.generation == spring.Boot3) {
		t.Errorf("in Java, inheriting from the default is %v", inherits)
	}
	got, _ := modules[0].values(w.config.For(resilience.Spec{Name: "on-plain"}))
	want, _ := modules[0].values(w.config.For(resilience.Spec{Name: "on-default"}))
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the instance of a named config is %v, want %v", got, want)
	}
}

const rest = "org.springframework.web.client."

var exceptionClasses = map[string][]string{
	"feign": {"feign.FeignException", "feign.FeignException$NotFound", "feign.FeignException.TooManyRequests", "feign.FeignException$FeignClientException",
		"feign.FeignException$FeignServerException", "feign.FeignException$InternalServerError", "feign.FeignException$ServiceUnavailable",
		"feign.FeignException$UnprocessableEntity", "feign.RetryableException", "java.util.concurrent.TimeoutException", "java.io.IOException", "java.lang.Exception"},
	"rest": {rest + "RestClientException", rest + "HttpStatusCodeException", rest + "HttpClientErrorException", rest + "HttpServerErrorException",
		rest + "HttpClientErrorException$BadRequest", rest + "HttpServerErrorException$GatewayTimeout", rest + "ResourceAccessException",
		"java.util.concurrent.TimeoutException", "java.lang.RuntimeException", "java.net.ConnectException"},
}

func clientOf(list int) string { return []string{"feign", "rest"}[list%2] }

func (w twins) compareExceptions(t *testing.T) {
	for i := range exceptionLists {
		name := fmt.Sprint("lists-", i)
		s := w.config.For(resilience.Spec{Name: name})
		for _, status := range []int{0, 400, 404, 418, 422, 429, 500, 503, 504} {
			err, outcome := error(&httpapi.Error{Status: status}), resilience.Failure
			if status == 0 {
				err = resilience.ErrTimeout
			} else if status < 500 {
				err, outcome = resilience.BadRequest(err), resilience.Invalid
			}
			got := fmt.Sprint([]any{s.Breaker.Sliding.Classify(err, outcome), s.Retry.Matches(err)})
			if want := fmt.Sprint(fetchJSON[[]any](t, fmt.Sprintf("%s/exception/%s/%s/%d", w.java, name, clientOf(i), status), nil)); got != want {
				t.Errorf("%s takes status %d as %s, and in Java as %s", name, status, got, want)
			}
		}
	}
}

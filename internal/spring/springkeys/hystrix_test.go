package springkeys_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/resilience"
)

func readHystrix(t *testing.T, file, text string, environ ...string) (resilience.Config, *springkeys.Reader) {
	t.Helper()
	snapshot, err := configcenter.Parse(file, text, environ...)
	if err != nil {
		t.Fatal(err)
	}
	r := springkeys.NewReader(snapshot)
	return springkeys.Hystrix(r), r
}

func TestHystrixReadsEveryKey(t *testing.T) {
	got, r := readHystrix(t, "application.yml", `
hystrix:
  command:
    metrics:
      execution:
        timeout.enabled: false
        isolation:
          Strategy: semaphore
          semaphore.max-concurrent-requests: 7
          thread: {timeoutInMilliseconds: 3000, interruptOnTimeout: false}
      fallback: {enabled: false, isolation.semaphore.maxConcurrentRequests: 8}
      circuit-breaker:
        enabled: true
        requestVolumeThreshold: 0
        errorThresholdPercentage: 60
        sleepWindowInMilliseconds: 2s
        forceOpen: true
        forceClosed: false
      requestCache.enabled: false
      threadPoolKeyOverride: shared
      metrics:
        rollingStats: {timeInMilliseconds: 20000, numBuckets: 20}
        rollingPercentile: {enabled: false, timeInMilliseconds: 30000, numBuckets: 3}
  threadPool:
    shared:
      coreSize: 0
      maximumSize: 30
      allowMaximumSizeToDivergeFromCoreSize: true
      keepAliveTimeMinutes: 2
      maxQueueSize: 100
      queueSizeRejectionThreshold: 80
      metrics.rollingStats: {timeInMilliseconds: 5000, numBuckets: 5}
    direct.maxQueueSize: 0
  collapser:
    users: {maxRequestsInBatch: 50, timerDelayInMilliseconds: 5, requestCache.enabled: false}
  stream.dashboard.intervalInMilliseconds: 250
  config.stream.maxConcurrentConnections: 9
virga.breaker.metrics: {kind: Native, failure-threshold: 3, half-open-one-in: 5}
`)
	want := resilience.Config{
		Commands: map[string]resilience.Settings{"default": {}, "metrics": {
			Isolation: resilience.Semaphore, Timeout: 3 * time.Second, TimeoutEnabled: new(false), InterruptOnTimeout: new(false),
			MaxConcurrent: 7, Pool: "shared", FallbackEnabled: new(false), FallbackMaxConcurrent: 8, CacheEnabled: new(false),
			LatencyEnabled: new(false), LatencyWindow: 30 * time.Second, LatencyBuckets: 3,
			Breaker: resilience.BreakerSettings{
				Enabled: new(true), Kind: resilience.Native, RequestVolume: 1, ErrorPercent: 60, FailureThreshold: 3,
				Window: 20 * time.Second, Buckets: 20, SleepWindow: 2 * time.Second, HalfOpenOneIn: 5,
				ForceOpen: new(true), ForceClosed: new(false),
			},
		}},
		Pools: map[string]resilience.PoolSettings{"default": {}, "direct": {MaxQueueSize: -1}, "shared": {
			CoreSize: 1, MaximumSize: 30, AllowMaximumSize: new(true), KeepAlive: 2 * time.Minute,
			MaxQueueSize: 100, QueueRejectionThreshold: 80, Window: 5 * time.Second, Buckets: 5,
		}},
		Collapsers: map[string]resilience.CollapserSettings{"default": {}, "users": {MaxBatch: 50, Delay: 5 * time.Millisecond, CacheEnabled: new(false)}},
		Stream:     resilience.StreamSettings{Interval: 250 * time.Millisecond, MaxConnections: 9},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if r.Err() != nil || r.Unread() != nil || got.Validate() != nil {
		t.Errorf("error %v, unread %v, validation %v", r.Err(), r.Unread(), got.Validate())
	}
}

func TestHystrixNamesInAnySpelling(t *testing.T) {
	config, r := readHystrix(t, "application.properties", `
hystrix.command.Users#get(String,int).execution.isolation.thread.timeoutInMilliseconds=100
hystrix.command.Users#get(String,int).circuitBreaker.errorThresholdPercentage=10
hystrix.command.shop.user-center.circuitBreaker.requestVolumeThreshold=3
hystrix.command.default.requestLog.enabled=true
`,
		"HYSTRIX_COMMAND_USERSGET_EXECUTION_ISOLATION_THREAD_TIMEOUTINMILLISECONDS=200",
		"HYSTRIX_COMMAND_SHOP_USER_CENTER_CIRCUITBREAKER_SLEEPWINDOWINMILLISECONDS=300",
		"HYSTRIX_COMMAND_DEFAULT_EXECUTION_ISOLATION_STRATEGY=SEMAPHORE")
	if unread := r.Unread(); r.Err() != nil || len(unread) != 1 || !strings.Contains(unread[0].Key, "requestLog") {
		t.Errorf("error %v, unread %v; want only requestLog unread", r.Err(), unread)
	}
	set, err := resilience.NewSet(config, resilience.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	circuit, err := set.Define(resilience.Spec{Name: "Users#Get", Group: "shop-user-center"})
	if err != nil {
		t.Fatal(err)
	}
	s := circuit.Settings()
	if b := s.Breaker; s.Timeout != 200*time.Millisecond || s.Isolation != resilience.Semaphore ||
		b.ErrorPercent != 10 || b.RequestVolume != 3 || b.SleepWindow != 300*time.Millisecond {
		t.Errorf("settings = %+v", s)
	}
}

func TestHystrixRefusesNonsenseByKey(t *testing.T) {
	for key, values := range map[string][]string{
		"hystrix.command.default.execution.isolation.strategy":                     {"fibre"},
		"hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds": {"0", "-5", "soon"},
		"hystrix.command.a.execution.isolation.semaphore.maxConcurrentRequests":    {"0", "1.5", "99999999999"},
		"hystrix.command.a.circuitBreaker.errorThresholdPercentage":                {"0", "150"},
		"hystrix.command.a.circuitBreaker.requestVolumeThreshold":                  {"-1"},
		"hystrix.command.a.circuitBreaker.forceOpen":                               {"maybe"},
		"hystrix.command.a.metrics.rollingStats.numBuckets":                        {"0", "1000000"},
		"hystrix.threadpool.a.coreSize":                                            {"0", "-1"},
		"hystrix.threadpool.a.maxQueueSize":                                        {"-2"},
		"hystrix.collapser.a.maxRequestsInBatch":                                   {"0"},
		"virga.breaker.a.kind":                                                     {"other"},
	} {
		for _, value := range values {
			_, r := readHystrix(t, "application.properties", "\n"+key+"="+value)
			if err := r.Err(); err == nil || !strings.Contains(err.Error(), "application.properties:2: "+key) {
				t.Errorf("%s=%s: error = %v, want the file, line and key", key, value, err)
			}
		}
	}
}

package springkeys_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/transport/outbound"
	"github.com/virga/virga/resilience"
)

// readCommands also returns the last levels of the keys that were not read.
func readCommands(t *testing.T, yaml string, environ ...string) (_ resilience.Config, unread string, _ error) {
	t.Helper()
	snapshot, err := configcenter.Parse("application.yml", yaml, environ...)
	if err != nil {
		t.Fatal(err)
	}
	r := springkeys.NewReader(snapshot)
	config := springkeys.Commands(r)
	for _, p := range r.Unread() {
		unread += " " + p.Key[strings.LastIndexByte(p.Key, '.')+1:]
	}
	return config, strings.TrimSpace(unread), errors.Join(r.Err(), config.Validate())
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

func TestResilience4jInherits(t *testing.T) {
	config, unread, err := readCommands(t, `
resilience4j:
  circuitbreaker:
    configs:
      default: {slidingWindowSize: 20, waitDurationInOpenState: 5s, enableExponentialBackoff: true}
      timed: {sliding-window-type: time_based, failure-rate-threshold: 12.5, eventConsumerBufferSize: 10}
    instances:
      user-service: {baseConfig: timed, waitDurationInOpenState: 700, permittedNumberOfCallsInHalfOpenState: 2}
      "[Users#get(Long)]": {initialState: FORCED_OPEN}
  timelimiter.instances.user-service.timeoutDuration: 2s
  retry:
    configs.default: {maxAttempts: 4, enableExponentialBackoff: true, exponentialBackoffMultiplier: 2}
    instances.userService.waitDuration: 100
  ratelimiter:
    configs.default.limitForPeriod: 5
    instances.user-service: {limitRefreshPeriod: 1s}
  bulkhead.instances.user-service.maxWaitDuration: 20
  thread-pool-bulkhead.configs.default: {maxThreadPoolSize: 8}
hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds: 9000
`, "RESILIENCE4J_CIRCUITBREAKER_INSTANCES_USER_SERVICE_MINIMUM_NUMBER_OF_CALLS=7", "RESILIENCE4J_TIMELIMITER_INSTANCES_MAIL_TIMEOUTDURATION=3s")
	equal(t, "error", err, nil)
	equal(t, "unread", unread, "eventConsumerBufferSize")

	users := config.For(resilience.Spec{Name: "Users#List", Group: "user-service"})
	equal(t, "breaker", *users.Breaker.Sliding, resilience.SlidingWindow{
		Period: 20 * time.Second, MinimumCalls: 7, FailurePercent: 12.5, SlowPercent: 100, SlowCall: time.Minute,
		Wait: resilience.Backoff{First: 700 * time.Millisecond}, Trials: 2,
	})
	equal(t, "timeout", users.Timeout, 2*time.Second)
	equal(t, "retry", *users.Retry, resilience.Retry{Name: "userService", Attempts: 4, Wait: resilience.Backoff{First: 100 * time.Millisecond, Multiplier: 2}})
	equal(t, "rate limit", *users.RateLimit, resilience.RateLimit{Name: "user-service", Calls: 5, Period: time.Second, MaxWait: 5 * time.Second})
	equal(t, "bulkhead", *users.Bulkhead, resilience.Bulkhead{Name: "user-service", MaxConcurrent: 25, Queue: resilience.MaxCount, MaxWait: 20 * time.Millisecond})

	get := config.For(resilience.Spec{Name: "Users#Get", Group: "user-service"})
	equal(t, "a method's own breaker", fmt.Sprint(*get.Breaker.ForceOpen, get.Breaker.Sliding.Calls, get.Timeout), "true 20 2s")
	equal(t, "a variable's timeout", config.For(resilience.Spec{Name: "mail"}).Timeout, 3*time.Second)

	other := config.For(resilience.Spec{Name: "other"})
	equal(t, "the defaults", fmt.Sprint(other.Timeout, other.Breaker.Sliding.Wait, other.Retry, other.RateLimit, other.Bulkhead.MaxConcurrent, other.Bulkhead.Queue),
		"9s {5s 0s 1.5 0} <nil> <nil> 8 100")
}

func TestWithoutResilience4jKeysHystrixsDefaultsStay(t *testing.T) {
	config, _, _ := readCommands(t, "spring.cloud.openfeign.circuitbreaker.group.enabled: true")
	equal(t, "settings", config.For(resilience.Spec{Name: "a"}), resilience.Config{}.For(resilience.Spec{Name: "a"}))
}

func TestSpringCloudsSwitches(t *testing.T) {
	const keys = `
resilience4j.timelimiter.configs.default.timeoutDuration: 4s
resilience4j.bulkhead.configs.default.maxConcurrentCalls: 3
resilience4j.thread-pool-bulkhead.configs.default.maxThreadPoolSize: 8
spring.cloud.`
	for key, want := range map[string]string{
		"circuitbreaker.resilience4j.enabled: true":                          "4s true THREAD 8 false",
		"circuitbreaker.resilience4j.enabled: false":                         "1s true THREAD",
		"circuitbreaker.bulkhead.resilience4j.enabled: false":                "4s true THREAD",
		"circuitbreaker.resilience4j.enableSemaphoreDefaultBulkhead: true":   "4s true THREAD 3 false",
		"circuitbreaker.resilience4j.disable-time-limiter: true":             "4s false THREAD 8 false",
		"circuitbreaker.resilience4j.disable-time-limiter-map.users: true":   "4s false THREAD 8 false",
		"circuitbreaker.resilience4j.disable-time-limiter-map.another: true": "4s true THREAD 8 false",
		"circuitbreaker.resilience4j.disableThreadPool: true":                "4s false SEMAPHORE 8 false",
		"openfeign.circuitbreaker.group.enabled: true":                       "4s true THREAD 8 true",
	} {
		config, _, err := readCommands(t, keys+key)
		s := config.For(resilience.Spec{Name: "Users#Get", Group: "users"})
		got := fmt.Sprintf("%v %v %v", s.Timeout, *s.TimeoutEnabled, s.Isolation)
		if s.Bulkhead != nil {
			got += fmt.Sprintf(" %v %v", s.Bulkhead.MaxConcurrent, s.Bulkhead.PerGroup)
		}
		equal(t, key, got, want)
		equal(t, "error", err, nil)
	}
}

func TestBadResilience4jKeysAreNamed(t *testing.T) {
	for keys, want := range map[string]string{
		"circuitbreaker.instances.a.baseConfig: shared":                    "has no config of this name",
		"circuitbreaker.configs: {a.baseConfig: b, b.baseConfig: a}":       "cycle",
		"circuitbreaker.instances.a.failureRateThreshold: 0":               "0 is not above 0",
		"circuitbreaker.instances.a.slidingWindowType: COUNT":              "COUNT_BASED, TIME_BASED",
		"circuitbreaker.configs.default.waitDurationInOpenState: a minute": "waitDurationInOpenState",
		"retry.instances.a.maxAttempts: 1000":                              "from 1 to 100",
		"ratelimiter.instances.a.limitForPeriod: 0":                        "limitForPeriod",
	} {
		if _, _, err := readCommands(t, "resilience4j."+keys); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "application.yml:1") {
			t.Errorf("%s: error = %v, want its place and %q", keys, err, want)
		}
	}
}

func TestExceptionsMapToErrors(t *testing.T) {
	refused := &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	errs := []error{
		resilience.BadRequest(&httpapi.Error{Status: 404}), &httpapi.Error{Status: 500}, &client.Error{Err: &httpapi.Error{Status: 503}},
		&client.Error{Err: refused}, io.ErrUnexpectedEOF, outbound.ErrReadTimeout, resilience.ErrTimeout, resilience.ErrRejected,
		resilience.BadRequest(context.DeadlineExceeded),
	}
	// Each letter is for one of errs: a failure, a success or ignored.
	for lists, want := range map[string]string{
		"recordExceptions: [feign.FeignException]":                                                                            "FFFFFFss-",
		"recordExceptions: feign.FeignException$NotFound, feign.FeignException.ServiceUnavailable":                            "FsFsssss-",
		"recordExceptions: [java.io.IOException, java.util.concurrent.TimeoutException]":                                      "sssFFFFs-",
		"recordExceptions: [java.net.ConnectException]":                                                                       "sssFssss-",
		"recordExceptions: [java.net.SocketTimeoutException]":                                                                 "sssssFss-",
		"recordExceptions: [java.lang.Exception]":                                                                             "FFFFFFFF-",
		"recordExceptions: [java.io.IOException, com.acme.Outage]":                                                            "sFFFFFFF- recordExceptions[1]",
		"recordExceptions: java.io.IOException, com.acme.Outage":                                                              "sFFFFFFF- recordExceptions",
		"ignoreExceptions: [com.acme.Gone, io.github.resilience4j.bulkhead.BulkheadFullException]":                            "-FFFFFF-- ignoreExceptions[0]",
		"ignoreExceptions: [org.springframework.web.client.HttpServerErrorException]":                                         "---FFFFF-",
		"ignoreExceptions: [org.springframework.web.reactive.function.client.WebClientResponseException$InternalServerError]": "--FFFFFF-",
	} {
		config, unread, err := readCommands(t, "resilience4j.circuitbreaker.configs.default:\n  "+lists+"\nresilience4j.circuitbreaker.instances.a.slidingWindowSize: 5")
		equal(t, "error", err, nil)
		classify, got := config.For(resilience.Spec{Name: "a"}).Breaker.Sliding.Classify, ""
		for i, err := range errs {
			outcome := resilience.Failure
			if i == 0 || i == len(errs)-1 {
				outcome = resilience.Invalid
			}
			got += map[resilience.Outcome]string{resilience.Failure: "F", resilience.Success: "s", resilience.Invalid: "-"}[classify(err, outcome)]
		}
		equal(t, lists, strings.TrimSpace(got+" "+unread), want)
	}
}

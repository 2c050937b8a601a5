package observe

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/virga/virga/client"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/telemetry/series"
	"github.com/virga/virga/resilience"
)

// metrics are those that have to be counted as things happen. The rest are read
// from statistics at each scrape.
type metrics struct {
	requests                *series.Table[requestKey, prometheus.Observer]
	requestTimes            *prometheus.HistogramVec
	arrived, served, failed atomic.Uint64

	calls    *series.Table[callKey, *callSeries]
	duration *prometheus.HistogramVec
	attempts *prometheus.CounterVec

	ejections                                 *series.Table[string, prometheus.Counter]
	ejectionCounts                            *prometheus.CounterVec
	transitions, configFetches, configChanges *prometheus.CounterVec
	registryFailures, registryChanges         prometheus.Counter
}

func newMetrics(r prometheus.Registerer) *metrics {
	m, with := &metrics{}, promauto.With(r)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		buckets := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}

	// The name and the labels are Spring Boot's, so that its dashboards go on working.
	m.requestTimes = histogram("http_server_requests_seconds", "Time taken to serve a request.", "method", "uri", "status", "outcome")
	m.requests = series.New(
		func(k requestKey) prometheus.Observer {
			return m.requestTimes.WithLabelValues(methods[k.method], series.Label(uriOf(k.pattern, int(k.status))), strconv.Itoa(int(k.status)), outcomeOf(int(k.status)))
		},
		func(k requestKey) requestKey { return requestKey{series.Other, k.method, k.status / 100 * 100} },
	)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "virga_server_active_requests", Help: "Requests being served."}, func() float64 {
		served := m.served.Load() // first, so that the difference is never negative
		return float64(m.arrived.Load() - served)
	})

	m.duration = histogram("virga_client_call_duration_seconds", "Time taken by a call, with its retries and fallback.", "callee", "command", "outcome")
	m.attempts = counter("virga_client_attempts_total", "Tries on an instance.", "callee", "outcome")
	m.calls = series.New(
		func(k callKey) *callSeries {
			return &callSeries{callee: calleeLabel(k.service), command: calleeLabel(k.command)}
		},
		func(callKey) callKey { return callKey{series.Other, series.Other} },
	)
	m.ejectionCounts = counter("virga_client_ejections_total", "Times that a failing instance was left out.", "callee")
	m.ejections = series.New(
		func(service string) prometheus.Counter {
			return m.ejectionCounts.WithLabelValues(calleeLabel(strings.ToLower(service)))
		},
		func(string) string { return series.Other },
	)

	m.transitions = counter("virga_breaker_transitions_total", "Changes of a breaker's state, by the state entered.", "group", "command", "state")
	m.configFetches = counter("virga_config_fetches_total", "Tries at a remote source of configuration.", "result")
	m.configChanges = counter("virga_config_changes_total", "New configurations, applied or refused.", "result")
	m.registryFailures = counter("virga_registry_watch_failures_total", "Failed requests to the registry for instances or services.").WithLabelValues()
	m.registryChanges = counter("virga_registry_changes_total", "New sets of instances heard from the registry.").WithLabelValues()
	// A series that appears with its first event has no rate to alert on.
	m.configChanges.WithLabelValues("applied")
	m.configChanges.WithLabelValues("refused")
	m.configFetches.WithLabelValues("success")
	m.configFetches.WithLabelValues("failure")
	return m
}

// forgetService deletes the series about a service that was called.
func (m *metrics) forgetService(name string) {
	m.calls.DeleteFunc(func(k callKey) bool { return k.service == name })
	m.ejections.DeleteFunc(func(service string) bool { return strings.EqualFold(service, name) })
	callee := prometheus.Labels{"callee": calleeLabel(name)}
	m.duration.DeletePartialMatch(callee)
	m.attempts.DeletePartialMatch(callee)
	m.ejectionCounts.DeletePartialMatch(callee)
	m.transitions.DeletePartialMatch(prometheus.Labels{"command": calleeLabel(name)})
}

// ForgetRoute deletes the request metrics of a route that no longer exists.
func (o *Observer) ForgetRoute(pattern string) {
	if m := o.metrics; m != nil {
		m.requests.DeleteFunc(func(k requestKey) bool { return pathOf(k.pattern) == pathOf(pattern) })
		m.requestTimes.DeletePartialMatch(prometheus.Labels{"uri": series.Label(pathOf(pattern))})
	}
}

const unknown = "UNKNOWN"

func calleeLabel(name string) string {
	if name == "" {
		return unknown
	}
	return series.Label(name)
}

// A requestKey has no padding, which makes it quicker to hash.
type requestKey struct {
	pattern        string
	method, status uint32
}

var methods = [...]string{"GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE", series.Other}

// methodIndex gives one index to all the methods that HTTP does not define, since a
// client can send any number of them.
func methodIndex(method string) uint32 {
	for i, known := range &methods {
		if method == known {
			return uint32(i)
		}
	}
	return uint32(len(methods) - 1)
}

// pathOf drops the method from a ServeMux's pattern.
func pathOf(pattern string) string {
	if i := strings.IndexAny(pattern, " \t"); i >= 0 && !strings.Contains(pattern[:i], "/") {
		return strings.TrimLeft(pattern[i:], " \t")
	}
	return pattern
}

func uriOf(pattern string, status int) string {
	switch {
	case pattern != "":
		return pathOf(pattern)
	case status == http.StatusNotFound:
		return "NOT_FOUND"
	case status/100 == 3:
		return "REDIRECTION"
	}
	return unknown
}

func outcomeOf(status int) string {
	if class := status / 100; class >= 1 && class <= 5 {
		return [...]string{"INFORMATIONAL", "SUCCESS", "REDIRECTION", "CLIENT_ERROR", "SERVER_ERROR"}[class-1]
	}
	return unknown
}

type callKey struct{ service, command string }

// callSeries are one command's children, each resolved when it is first needed.
type callSeries struct {
	callee, command string
	duration        [len(callOutcomes)]atomic.Pointer[prometheus.Observer]
	attempts        [len(attemptOutcomes)]atomic.Pointer[prometheus.Counter]
}

func (m *metrics) callEnded(call *client.Call) {
	s, outcome := m.calls.Get(callKey{call.Service, call.Command}), classifyCall(call)
	duration := s.duration[outcome].Load()
	if duration == nil {
		duration = new(m.duration.WithLabelValues(s.callee, s.command, callOutcomes[outcome]))
		s.duration[outcome].Store(duration)
	}
	(*duration).Observe(call.Duration.Seconds())

	for i := range call.Attempts {
		outcome := classifyAttempt(&call.Attempts[i])
		attempts := s.attempts[outcome].Load()
		if attempts == nil {
			attempts = new(m.attempts.WithLabelValues(s.callee, attemptOutcomes[outcome]))
			s.attempts[outcome].Store(attempts)
		}
		(*attempts).Inc()
	}
}

type callOutcome uint8

const (
	succeeded callOutcome = iota
	clientError
	canceled
	serverError // this and the rest are failures of the service
	failed
	timedOut
	shortCircuited
	rejected
	noInstance
)

var callOutcomes = [...]string{"success", "client-error", "canceled", "server-error", "failure", "timeout", "short-circuited", "rejected", "no-instance"}

// classifyCall returns how a call ended, before any fallback.
func classifyCall(call *client.Call) callOutcome {
	status, err := call.Status, call.Err
	if err != nil {
		if failure, ok := errors.AsType[*client.Error](err); ok {
			err = failure.Err
		}
		if answer, ok := errors.AsType[*httpapi.Error](err); ok && answer.Status >= http.StatusBadRequest {
			status, err = answer.Status, nil
		}
	}
	switch {
	case err == nil && status < http.StatusBadRequest:
		return succeeded
	case err == nil && status < http.StatusInternalServerError, errors.Is(err, client.ErrRequestBody):
		return clientError
	case err == nil:
		return serverError
	case errors.Is(err, resilience.ErrOpen):
		return shortCircuited
	case errors.Is(err, resilience.ErrRejected):
		return rejected
	case errors.Is(err, client.ErrNoInstance):
		return noInstance
	case errors.Is(err, context.DeadlineExceeded):
		return timedOut
	case errors.Is(err, context.Canceled):
		return canceled
	}
	return failed
}

// attemptOutcomes has a label for each client.Outcome, and one more for responses with
// a status of 500 or above.
var attemptOutcomes = [...]string{
	client.Running: "running", client.Answered: "answered", client.Refused: "refused", client.NotSent: "not-sent",
	client.Broken: "broken", client.TimedOut: "timeout", client.Canceled: "canceled", answeredError: "server-error",
}

const answeredError = client.Canceled + 1

func classifyAttempt(a *client.Attempt) client.Outcome {
	if a.Outcome == client.Answered && a.Status >= http.StatusInternalServerError {
		return answeredError
	}
	return a.Outcome
}

package observe

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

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
	requests                *series.Table[requestKey, *series.Timer]
	requestTimes            *series.Timers
	arrived, served, failed atomic.Uint64

	sent      *series.Table[sentKey, *series.Timer]
	sentTimes *series.Timers

	calls    *series.Table[callKey, *callSeries]
	duration *prometheus.HistogramVec
	attempts *prometheus.CounterVec

	ejections                                 *series.Table[string, prometheus.Counter]
	ejectionCounts                            *prometheus.CounterVec
	transitions, configFetches, configChanges *prometheus.CounterVec
	registryFailures, registryChanges         prometheus.Counter
}

// started is close enough to the start of the process.
var started = time.Now()

func newMetrics(r prometheus.Registerer, distributions map[string]Distribution) *metrics {
	m, with := &metrics{}, promauto.With(r)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}

	// These names and labels are Spring Boot's, so that its dashboards go on working.
	m.requestTimes = series.NewTimers("http_server_requests_seconds", "Time taken to serve a request.", distributions[ServerRequests].buckets(),
		"method", "uri", "status", "outcome", "error", "exception")
	m.requests = series.New(
		func(k requestKey) *series.Timer {
			status := int(k.status)
			return m.requestTimes.With(series.Methods[k.method], uriOf(k.pattern, status), strconv.Itoa(status), series.Outcome(status), none, none)
		},
		func(k requestKey) requestKey { return requestKey{series.Other, k.method, k.status / 100 * 100} },
	)
	m.sentTimes = series.NewTimers("http_client_requests_seconds", "Time taken by a call, with its retries and fallback.", distributions[ClientRequests].buckets(),
		"client_name", "method", "uri", "status", "outcome", "error", "exception")
	m.sent = series.New(m.resolveSent, func(k sentKey) sentKey {
		return sentKey{series.Other, series.Other, k.method, k.status / 100 * 100, k.outcome}
	})
	r.MustRegister(m.requestTimes, m.sentTimes)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "process_uptime_seconds", Help: "Time since the process started."},
		func() float64 { return time.Since(started).Seconds() })

	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "virga_server_active_requests", Help: "Requests being served."}, func() float64 {
		served := m.served.Load() // first, so that the difference is never negative
		return float64(m.arrived.Load() - served)
	})

	m.duration = with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "virga_client_call_duration_seconds", Help: "Time taken by a call, with its retries and fallback.", Buckets: Distribution{}.buckets(),
	}, []string{"callee", "command", "outcome"})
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
	m.sent.DeleteFunc(func(k sentKey) bool { return k.service == name })
	m.sentTimes.Delete("client_name", calleeLabel(name))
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
		m.requestTimes.Delete("uri", pathOf(pattern))
	}
}

// none is Micrometer's value for a label that does not apply.
const none = "none"

func calleeLabel(name string) string {
	if name == "" {
		return series.Unknown
	}
	return series.Label(name)
}

// A requestKey has no padding, which makes it quicker to hash.
type requestKey struct {
	pattern        string
	method, status uint32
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
	return series.Unknown
}

// A sentKey selects a series of http_client_requests_seconds.
type sentKey struct {
	service, pattern string
	method, status   uint16 // status is zero if there was no response
	outcome          uint32 // a callOutcome
}

func (m *metrics) resolveSent(k sentKey) *series.Timer {
	status, failure := strconv.Itoa(int(k.status)), none
	if k.status == 0 {
		status = "CLIENT_ERROR" // as Spring has it
	}
	if outcome := callOutcome(k.outcome); outcome == canceled || outcome > serverError {
		failure = callOutcomes[outcome]
	}
	return m.sentTimes.With(calleeLabel(k.service), series.Methods[k.method], cmp.Or(k.pattern, none), status, series.Outcome(int(k.status)), failure, failure)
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

	sent := sentKey{service: call.Service, method: uint16(series.MethodIndex(call.Method)), status: uint16(call.Status), outcome: uint32(outcome)}
	if call.Typed {
		sent.pattern = call.Path
	}
	m.sent.Get(sent).Observe(call.Duration)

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

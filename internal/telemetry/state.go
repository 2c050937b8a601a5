// Package telemetry defines what a running instance reports about itself at [Path]: the
// document that a dashboard polls, and the journal of failed and retried calls in it.
//
// The document holds no secret, query string or body. Its texts come from other
// programs, and are not markup.
package telemetry

import "time"

// Path is where an instance serves its [Instance]. The query ?since=N, with the
// Seq of an earlier answer, leaves out the calls that have not changed since. Each
// trace=ID, up to MaxLookups of them, adds that trace's calls as Traced.
const Path = "/actuator/virga"

// MaxLookups is how many traces one request may ask for.
const MaxLookups = 8

// Millis is a duration in milliseconds.
type Millis float64

// Ms converts d, to the microsecond.
func Ms(d time.Duration) Millis { return Millis(d.Microseconds()) / 1000 }

// An Instance is one process of a service at one moment.
type Instance struct {
	Name string `json:"name"`
	// ID is the one in the registry, or else the host and port.
	ID   string `json:"id"`
	Role string `json:"role,omitempty"`
	// Started changes with a restart, which sets every total and Seq to zero.
	Started time.Time `json:"started"`
	Now     time.Time `json:"now"`

	Health Health `json:"health"`
	Config Config `json:"config"`
	Served Served `json:"served"`
	// Paused is how long the whole process stood still in the last PauseWindow. It is
	// measured from the first request for this document.
	Paused   Millis    `json:"pausedMs,omitempty"`
	Circuits []Circuit `json:"circuits,omitempty"`
	Services []Service `json:"services,omitempty"`
	Routes   []Route   `json:"routes,omitempty"`

	// Calls are recent ones that failed, were retried or fell back, the newest
	// first.
	Calls []Call `json:"calls,omitempty"`
	// Traced are the calls of the traces that were asked for.
	Traced []Call `json:"traced,omitempty"`
	// Seq grows whenever Calls changes.
	Seq uint64 `json:"seq"`
}

// Health is that of /actuator/health, but its checks may be as old as
// virga.health.interval.
type Health struct {
	// Status is UP, DOWN or OUT_OF_SERVICE.
	Status     string               `json:"status"`
	Components map[string]Component `json:"components,omitempty"`
}

// Unreachable is the status of a [Component] that the instance goes on without.
const Unreachable = "UNREACHABLE"

// A Component is one part of an instance's health.
type Component struct {
	// Status is UP, DOWN, UNREACHABLE, REFUSED or CIRCUIT_OPEN.
	Status string `json:"status"`
	Error  string `json:"error,omitempty"`
}

// Config says which configuration is in use.
type Config struct {
	// Version is empty without a config server.
	Version string    `json:"version,omitempty"`
	Changed time.Time `json:"changed,omitzero"`
	// ChangedKeys names the first few keys of the latest change.
	ChangedKeys []string `json:"changedKeys,omitempty"`
	// Refused is why a newer configuration is not in use.
	Refused string `json:"refused,omitempty"`
	// Unreachable is why a remote source cannot be read.
	Unreachable string `json:"unreachable,omitempty"`
	// SourceFailed means that the source was reached, and Unreachable is its answer, as
	// when a file in its repository is broken.
	SourceFailed bool `json:"sourceFailed,omitempty"`
	// LastGood means that the content comes from the copy on disk.
	LastGood bool `json:"lastGood,omitempty"`
}

// Served holds totals of the requests to the instance, except those to management
// endpoints. They stay zero if its metrics are off.
type Served struct {
	Requests uint64 `json:"requests"`
	// Errors counts the responses with a status of 500 or above.
	Errors uint64 `json:"errors,omitempty"`
}

// A Circuit is a command and its breaker.
type Circuit struct {
	Name string `json:"name"`
	// Group is the service called, except at a gateway, where Name is.
	Group string `json:"group"`
	// State is closed, open or half-open.
	State string `json:"state"`
	// Forced means that configuration holds the breaker in its state.
	Forced bool `json:"forced,omitempty"`
	// Timeout is zero if there is none.
	Timeout Millis `json:"timeoutMs"`
	Running int    `json:"running"`
	// ErrorPercent is of the calls that the breaker is counting.
	ErrorPercent int `json:"errorPercent"`
	// The circuit opens for SleepWindow when ErrorPercent reaches ErrorThreshold
	// over at least RequestVolume calls.
	RequestVolume  int    `json:"requestVolume"`
	ErrorThreshold int    `json:"errorThreshold"`
	SleepWindow    Millis `json:"sleepWindowMs"`

	// Rolling covers the last Window, and Total the life of the process.
	Window  Millis `json:"windowMs"`
	Rolling Counts `json:"rolling"`
	Total   Counts `json:"total"`
	// Waited is the sum of the time that callers have waited, over Total.Calls.
	Waited Millis `json:"waitedMs"`
	// Latency is what callers waited for calls that ran, by default over the
	// last minute.
	Latency Latency `json:"latency"`
}

// Counts are of calls by how they ended.
type Counts struct {
	// Calls is the sum of the next six.
	Calls          int64 `json:"calls"`
	Success        int64 `json:"success,omitempty"`
	Failure        int64 `json:"failure,omitempty"`
	Timeout        int64 `json:"timeout,omitempty"`
	Rejected       int64 `json:"rejected,omitempty"`
	ShortCircuited int64 `json:"shortCircuited,omitempty"`
	// Neutral calls say nothing of the service: a 4xx, a caller that left or had
	// too little time, an answer from the request cache.
	Neutral int64 `json:"neutral,omitempty"`

	// Fallback counts those of the calls that a command's fallback answered.
	Fallback int64 `json:"fallback,omitempty"`
}

// Latency is a distribution. Its percentiles are within about 6%.
type Latency struct {
	Mean Millis `json:"mean"`
	P50  Millis `json:"p50"`
	P90  Millis `json:"p90"`
	P99  Millis `json:"p99"`
	Max  Millis `json:"max"`
}

// A Service is one that the instance calls. Its counts are totals.
type Service struct {
	// Name is in lower case.
	Name string `json:"name"`
	// URL is the scheme and host of a fixed address.
	URL      string `json:"url,omitempty"`
	Calls    uint64 `json:"calls"`
	Failures uint64 `json:"failures,omitempty"`
	Retries  uint64 `json:"retries,omitempty"`
	Hedges   uint64 `json:"hedges,omitempty"`
	// Denied counts the retries and hedges that the budget did not allow.
	Denied uint64 `json:"denied,omitempty"`
	Peers  []Peer `json:"instances,omitempty"`
}

// A Peer is an instance of a called service, as this caller sees it.
type Peer struct {
	ID      string `json:"id,omitempty"`
	Address string `json:"address"`
	Zone    string `json:"zone,omitempty"`
	Active  int    `json:"active,omitempty"`
	// Latency is the balancer's estimate, or zero if it has none.
	Latency  Millis `json:"latencyMs,omitempty"`
	Picks    uint64 `json:"picks,omitempty"`
	Failures uint64 `json:"failures,omitempty"`
	// Streak counts its failures since its last success.
	Streak  uint64 `json:"streak,omitempty"`
	Ejected bool   `json:"ejected,omitempty"`
}

// APIDocsPath is where a service has its OpenAPI document, unless its metadata says otherwise.
const APIDocsPath = "/v3/api-docs"

// The metadata by which an instance tells the dashboard where its API is.
const (
	ContextPathKey = "context-path"
	APIDocsPathKey = "api-docs-path" // below the context path
)

// A Route is a route of a gateway. Routes are listed in the order they are tried.
type Route struct {
	ID   string `json:"id"`
	Path string `json:"path"`
	// Location is the name of a service, or a URL.
	Location  string `json:"location"`
	Retryable bool   `json:"retryable,omitempty"`
	// Automatic marks the route of a discovered service.
	Automatic bool `json:"automatic,omitempty"`
	// Predicates and Filters are in Spring Cloud Gateway's short form, without secrets.
	Predicates []string `json:"predicates,omitempty"`
	Filters    []string `json:"filters,omitempty"`
}

// How a [Call] ended, before any fallback.
const (
	Retried        = "retried" // an attempt failed, but a later one did not
	Failed         = "failed"
	TimedOut       = "timed out"
	ShortCircuited = "short-circuited"
	Rejected       = "rejected" // by the limit on concurrent calls
	NoInstance     = "no instance"
)

// What became of a [Call]'s fallback. Empty means that none ran.
const (
	FallbackAnswered = "answered"
	FallbackFailed   = "failed"
)

// A Call is a call to a service, or a run of a command of the program's own,
// which has no Service and no Attempts.
type Call struct {
	// ID is unique until a restart. An entry that changes comes again under the
	// same ID.
	ID uint64 `json:"id"`
	// Count is 1, or the number of consecutive calls that were rejected for the same
	// reason. First is then the start of the first, and the other fields describe the
	// last.
	Count int64     `json:"count"`
	First time.Time `json:"first,omitzero"`

	Service string `json:"service,omitempty"`
	// Command and Group name the [Circuit].
	Command string `json:"command,omitempty"`
	Group   string `json:"group,omitempty"`
	Method  string `json:"method,omitempty"`
	// Route is the pattern of a typed call. Real paths can hold secrets, and are
	// left out.
	Route string `json:"route,omitempty"`

	Start    time.Time `json:"start"`
	Duration Millis    `json:"durationMs"`
	// Deadline counts from Start. It is zero if there was none, or if the call was
	// rejected.
	Deadline Millis    `json:"deadlineMs,omitempty"`
	Attempts []Attempt `json:"attempts,omitempty"`

	Outcome string `json:"outcome"`
	// Status is that of the response which the call ended with.
	Status int `json:"status,omitempty"`
	// Cause says what went wrong, in plain words.
	Cause string `json:"cause"`
	// Breaker is the breaker's state just after the call.
	Breaker       string `json:"breaker,omitempty"`
	Fallback      string `json:"fallback,omitempty"`
	FallbackError string `json:"fallbackError,omitempty"`
	TraceID       string `json:"traceId,omitempty"`
}

// An Attempt is one try on one instance.
type Attempt struct {
	// Instance is its host:port.
	Instance string `json:"instance"`
	// Start counts from that of the call.
	Start    Millis `json:"startMs"`
	Duration Millis `json:"durationMs"`
	// Outcome is answered, refused, not sent, broken, timed out, canceled, or
	// running if it outlived the call.
	Outcome string `json:"outcome"`
	Status  int    `json:"status,omitempty"`
	Hedge   bool   `json:"hedge,omitempty"`
	Error   string `json:"error,omitempty"`
}

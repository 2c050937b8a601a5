// Package resilience protects calls to things that can fail or hang, with the
// models of Netflix Hystrix and Resilience4j in typed Go.
//
// A call through a [Command] passes, in order, the request cache, the circuit
// breaker, the rate limit, the bulkhead, the timeout and the retries; its outcome
// is recorded; and if it did not succeed, its fallback runs.
//
// [New] makes a command that stands alone. A [Set] holds many under one
// configuration that can change while they run, and offers their health and
// statistics. [WithTimeout], [WithRetry] and [WithRateLimit] wrap a function,
// [Middleware] a go-kit endpoint, and [Handler] an HTTP handler. [Breaker] is
// the breaker by itself.
package resilience

// Package resilience protects calls to things that can fail or hang, with the
// model of Netflix Hystrix in typed Go.
//
// A call through a [Command] passes, in order, the request cache, the circuit
// breaker, the bulkhead and the timeout; its outcome is recorded; and if it
// did not succeed, its fallback runs.
//
// [New] makes a command that stands alone. A [Set] holds many under one
// configuration that can change while they run, and offers their health and
// statistics. [WithTimeout], [Middleware] and [Handler] wrap a function, a
// go-kit endpoint and an HTTP handler. [Breaker] is the breaker by itself.
package resilience

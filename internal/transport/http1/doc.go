// Package http1 reads, writes and serves the ordinary messages of HTTP/1.1
// at less cost than net/http.
//
// It never rejects a message. One that is malformed, ambiguous or just unusual is
// left, with no byte consumed, to net/http, which alone decides
// what is valid and how to refuse the rest. The tests hold both to the same
// results.
package http1

// Package http1 reads, writes and serves the ordinary messages of plain HTTP/1.1
// at less cost than net/http.
//
// It never judges a message. One that is malformed, ambiguous or just unusual is
// left, with no byte consumed, to net/http, which so remains the only authority
// on what is valid and on how to refuse the rest. The tests hold both to the same
// results.
package http1

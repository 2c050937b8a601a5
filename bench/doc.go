// Package bench holds the benchmarks that compare virga with its peers. It is a
// module of its own, so that users of virga never download them.
package bench

// Package gcballast makes a process with a small heap collect garbage less often.
// It is for a main function to use.
package gcballast

import (
	"os"
	"runtime"
)

// Hold keeps memory that it never touches, and that so takes up none, until
// release is called. A server keeps so little else that it would collect garbage
// every few hundred requests. Unlike a higher GOGC, this does not multiply a large
// heap. It does nothing if the operator has tuned the collector.
func Hold() (release func()) {
	var ballast []byte
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, 8<<20)
	}
	return func() { runtime.KeepAlive(ballast) }
}

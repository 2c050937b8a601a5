// Package testkit holds what the tests of several packages share.
package testkit

import (
	"testing"
	"time"
)

// MaxWait bounds every wait in a test. It is long because the race detector
// on a busy machine is slow; a passing test never uses it up.
const MaxWait = 30 * time.Second

// Slow skips the test under "go test -short", which should take less than a
// minute in all. reason says what takes the time, such as "builds programs".
func Slow(t testing.TB, reason string) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow test: " + reason)
	}
}

// Eventually polls until done reports true, and fails the test if that takes
// longer than MaxWait. what completes the sentence "timed out waiting for".
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(MaxWait); !done(); <-tick.C {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

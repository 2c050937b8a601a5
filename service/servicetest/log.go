package servicetest

import (
	"fmt"
	"io"
	"strings"
	"sync"
)

// testLog is a test's log that may be written to after the test has ended.
type testLog struct {
	mu  sync.Mutex
	out io.Writer
}

func (l *testLog) write(label string, record []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintf(l.out, "%s %s", label, record)
}

func (l *testLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out = io.Discard
}

// instanceLog takes one record in each Write, as a slog handler gives them.
type instanceLog struct {
	to    *testLog
	label string

	mu   sync.Mutex
	kept strings.Builder
}

func (l *instanceLog) Write(record []byte) (int, error) {
	l.to.write(l.label, record)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.kept.Write(record)
}

func (l *instanceLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.kept.String()
}

// note adds a remark about the instance to the test's log.
func (l *instanceLog) note(text string) { l.to.write(l.label, []byte(text+"\n")) }

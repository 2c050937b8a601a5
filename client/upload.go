package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/virga/virga/resilience"
)

// smallBody is the size up to which a request's body leaves in one go, for all
// that timeouts care, and is worth holding in memory to send again.
const smallBody = 64 << 10

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

// openEnded reports whether there is no telling how long req takes to send.
func openEnded(req *http.Request) bool {
	return hasBody(req) && (req.ContentLength <= 0 || req.ContentLength > smallBody)
}

func wrongLength(stated int64) error {
	return fmt.Errorf("it is not of the stated length, %d bytes", stated)
}

var errReclaimed = errors.New("the request body went to another attempt")

// An upload lends a streamed request body to one attempt. Until the attempt has
// read from it, the body can be taken back for the next. From then until it has
// all been read, the command's clock stands still.
type upload struct {
	command context.Context // nil if the clock is to keep running
	length  int64           // if positive

	mu       sync.Mutex
	body     io.ReadCloser // nil once closed or taken back
	touched  bool
	returned bool // the transport has closed it
	given    bool // it will not be taken back
	read     int64
	resume   func() // set while the clock is stopped
	err      error
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	body := u.body
	if body == nil || u.returned {
		u.mu.Unlock()
		return 0, errReclaimed
	}
	if !u.touched && u.command != nil {
		u.resume = resilience.Pause(u.command)
	}
	u.touched = true
	u.mu.Unlock()

	n, err := body.Read(p)

	u.mu.Lock()
	defer u.mu.Unlock()
	u.read += int64(n)
	ended := err == io.EOF //nolint:errorlint // a wrapped EOF is a failure
	if u.length > 0 && (u.read > u.length || ended && u.read < u.length) {
		n, ended, err = 0, false, wrongLength(u.length)
	}
	if err != nil && !ended && !u.returned {
		u.err = err
	}
	if err != nil {
		u.restartClock()
	}
	return n, err
}

func (u *upload) Close() error {
	u.settle(&u.returned)
	return nil
}

// give lets the attempt keep the body.
func (u *upload) give() { u.settle(&u.given) }

// settle sets a flag, and closes the body if nobody can want it any more.
func (u *upload) settle(flag *bool) {
	u.mu.Lock()
	*flag = true
	var body io.ReadCloser
	if u.returned && (u.touched || u.given) {
		body, u.body = u.body, nil
	}
	u.mu.Unlock()
	if body != nil {
		_ = body.Close()
	}
}

// begun reports whether the body has been read from.
func (u *upload) begun() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.touched
}

// reclaim takes the body back, or returns nil if it has been read from.
func (u *upload) reclaim() (body io.ReadCloser) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.touched {
		body, u.body = u.body, nil
	}
	return body
}

// end is called when the attempt has ended. It returns the error, if any, that
// reading the body gave.
func (u *upload) end() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.restartClock()
	return u.err
}

// restartClock is called with u.mu held.
func (u *upload) restartClock() {
	if u.resume != nil {
		u.resume()
	}
	u.command, u.resume = nil, nil
}

//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/virga/virga/examples/shop-business/business"
	"github.com/virga/virga/httpapi"
)

const (
	// gatewayDeadline is the default for a call that asks for none: two attempts,
	// each with its connect and read timeouts.
	gatewayDeadline = 14 * time.Second
	// overtime is how long past its deadline a call is waited for.
	overtime = 2 * time.Second
	// pollTime leaves a long poll inside the default read timeout.
	pollTime = 3 * time.Second
)

// The rates of slow transfers, in bytes a second.
const (
	slowestRate = 16 << 10
	clientRate  = 128 << 10
	readerRate  = 400 << 10
)

// A kind is one sort of call in the load.
type kind string

const (
	get      kind = "GET"
	order    kind = "POST"
	stream   kind = "event stream"
	poll     kind = "long poll"
	upload   kind = "upload"
	download kind = "download"
	failing  kind = "failing route"

	grpcRead   kind = "gRPC read"
	grpcWrite  kind = "gRPC write"
	grpcStream kind = "gRPC stream"
)

var kinds = []kind{get, order, stream, poll, upload, download, failing, grpcRead, grpcWrite, grpcStream}

func (k kind) writes() bool  { return k == order || k == upload || k == grpcWrite }
func (k kind) streams() bool { return k == stream || k == grpcStream }

// mustSucceed reports whether only the loss of the gateway excuses a failure.
func (k kind) mustSucceed() bool { return k == get || k == grpcRead }

// An outcome is how a call ended.
type outcome uint8

const (
	good     outcome = iota
	degraded         // a GET that a fallback answered
	late             // a GET that was answered after its deadline
	refused          // with 503 or 429
	damaged          // it claimed to be whole, and was not
	failed
)

// A call is one request through the gateway.
type call struct {
	number     int64
	kind       kind
	start, end time.Time
	outcome    outcome
	answer     string
}

func (c call) String() string {
	return fmt.Sprintf("%s %d at %s took %v: %s", c.kind, c.number, c.start.Format("15:04:05.000"), c.end.Sub(c.start).Round(time.Millisecond), c.answer)
}

// A sender makes a call that has been numbered, and says how it ended.
type sender func(context.Context, call) (outcome, string)

// unexpected describes an answer other than the right one.
func unexpected(status int, body []byte, err error) (outcome, string) {
	if err != nil {
		return failed, err.Error()
	}
	answer := fmt.Sprintf("%d %.200q", status, body)
	if status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests {
		return refused, answer
	}
	return failed, answer
}

// getAccount asks for a deadline, unless hurry is zero.
func (l *load) getAccount(hurry time.Duration) sender {
	return func(ctx context.Context, c call) (outcome, string) {
		id, header, deadline := strconv.FormatInt(c.number, 10), http.Header{}, gatewayDeadline
		if hurry > 0 {
			deadline = hurry
			httpapi.SetTimeout(header, hurry)
		}
		ctx, cancel := context.WithTimeout(ctx, deadline+overtime)
		defer cancel()
		status, body, err := l.fleet.request(ctx, http.MethodGet, l.url+"/api/v1/business/get/"+id, header)
		result, answer := unexpected(status, body, err)
		var account business.Account
		switch {
		case err != nil || status != http.StatusOK || json.Unmarshal(body, &account) != nil || account.ID != id:
		case time.Since(c.start) > deadline:
			result = late
		case account.Degraded:
			result = degraded
		case account.User.ID == c.number:
			result = good
		}
		return result, answer
	}
}

// expect makes a short call that has one right answer.
func (l *load) expect(ctx context.Context, method, path string, wantStatus int, want string) (outcome, string) {
	ctx, cancel := context.WithTimeout(ctx, gatewayDeadline+overtime)
	defer cancel()
	status, body, err := l.fleet.request(ctx, method, l.url+path, nil)
	switch {
	case err != nil || status != wantStatus:
		return unexpected(status, body, err)
	case string(body) == want:
		return good, ""
	case status == http.StatusOK:
		return damaged, fmt.Sprintf("%.200q", body)
	}
	return unexpected(status, body, nil)
}

func (l *load) postOrder(ctx context.Context, c call) (outcome, string) {
	return l.expect(ctx, http.MethodPost, fmt.Sprint("/api/v1/business/orders/", c.number), http.StatusNoContent, "")
}

func (l *load) getFailing(ctx context.Context, _ call) (outcome, string) {
	return l.expect(ctx, http.MethodGet, "/campaign/fail", http.StatusServiceUnavailable, failingAnswer+"\n")
}

func (l *load) longPoll(ctx context.Context, c call) (outcome, string) {
	until := c.start.Add(min(pollTime, l.fleet.transfer))
	return l.expect(ctx, http.MethodGet, fmt.Sprintf("/campaign/poll/%d?until=%d", c.number, until.UnixMilli()), http.StatusOK, event(c.number, 0))
}

// transfer makes a call that is meant to last about length, on a connection of its
// own, and has read check the answer if its status is the right one.
func (l *load) transfer(ctx context.Context, length time.Duration, req *http.Request, wantStatus int, read func(io.Reader) error) (outcome, string) {
	// Each fault meanwhile may hold it up.
	ctx, cancel := context.WithTimeout(ctx, 2*(length+l.fleet.hold)+gatewayDeadline)
	defer cancel()
	resp, err := l.slow.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return failed, err.Error()
	}
	defer resp.Body.Close()
	if resp.StatusCode != wantStatus {
		body, err := io.ReadAll(resp.Body)
		return unexpected(resp.StatusCode, body, err)
	}
	switch err := read(resp.Body); {
	case errors.Is(err, errDamaged):
		return damaged, err.Error()
	case err != nil:
		return failed, "cut: " + err.Error()
	}
	return good, ""
}

// newRequest builds a request to one of the campaign's own routes.
func (l *load) newRequest(method string, body io.Reader, format string, args ...any) *http.Request {
	req, err := http.NewRequest(method, l.url+"/campaign/"+fmt.Sprintf(format, args...), body) //nolint:noctx // transfer adds it
	if err != nil {
		panic(err) // the URL is made of constants and numbers
	}
	return req
}

// followStream reads events for length, or until the load pauses.
func (l *load) followStream(length time.Duration) sender {
	return func(ctx context.Context, c call) (outcome, string) {
		req := l.newRequest(http.MethodGet, nil, "stream/%d", c.number)
		req.Header.Set("Accept", eventStream)
		return l.transfer(ctx, length, req, http.StatusOK, func(body io.Reader) error {
			events := bufio.NewReader(body)
			for i := 0; i == 0 || i < int(length/eventPeriod) && !l.paused.Load(); i++ {
				want := event(c.number, i)
				got := make([]byte, len(want))
				if _, err := io.ReadFull(events, got); err != nil {
					return fmt.Errorf("after %d events: %w", i, err)
				}
				if string(got) != want {
					return fmt.Errorf("event %d is %q: %w", i, strings.TrimSpace(string(got)), errDamaged)
				}
			}
			return nil
		})
	}
}

// slowly returns for how long a client is slow: for length, until the load pauses,
// or, if it is longer than a graceful shutdown waits, until a process that carries
// the call is stopped.
func (l *load) slowly(c call, length time.Duration) func() bool {
	ledger := &l.fleet.ledger
	return func() bool {
		stopping := func(h outage) bool { return h.impact == stopped && ledger.carries(h.member, c) }
		return time.Since(c.start) < length && !l.paused.Load() && (length <= l.fleet.transfer || !ledger.overlaps(c, stopping))
	}
}

// bytesIn returns how much passes in d.
func bytesIn(d time.Duration, rate int64) int64 { return rate * d.Milliseconds() / 1000 }

// getSlowly reads a download at rate for length, and then the rest at once.
func (l *load) getSlowly(size, rate int64, length time.Duration) sender {
	return func(ctx context.Context, c call) (outcome, string) {
		req := l.newRequest(http.MethodGet, nil, "download/%d?size=%d", c.number, size)
		return l.transfer(ctx, length, req, http.StatusOK, func(body io.Reader) error {
			return verify(throttle(body, rate, l.slowly(c, length)), c.number, size)
		})
	}
}

// postSlowly makes an upload that the client sends slowly, in chunks, or else one
// of a stated length that the user centre reads slowly.
func (l *load) postSlowly(slowClient bool) sender {
	return func(ctx context.Context, c call) (outcome, string) {
		const path = "upload/%d?size=%d&rate=%d"
		length := l.fleet.transfer
		var req *http.Request
		if slowClient {
			size := bytesIn(length, clientRate)
			req = l.newRequest(http.MethodPost, throttle(content(c.number, size), clientRate, l.slowly(c, length)), path, c.number, size, 0)
		} else {
			size := bytesIn(length, readerRate)
			req = l.newRequest(http.MethodPost, content(c.number, size), path, c.number, size, readerRate)
			req.ContentLength = size
		}
		return l.transfer(ctx, length, req, http.StatusNoContent, func(io.Reader) error { return nil })
	}
}

// request never sends a POST twice: net/http repeats only what the server has not accepted.
func (f *fleet) request(ctx context.Context, method, url string, header http.Header) (status int, body []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return 0, nil, err
	}
	if header != nil {
		req.Header = header
	}
	resp, err := f.http.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}

package grpcwire

import (
	"math"
	"net/http"
	"net/url"
	"testing"
	"time"
)

func TestParseTimeout(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0n": 0, "15u": 15 * time.Microsecond, "250m": 250 * time.Millisecond, "3S": 3 * time.Second, "2M": 2 * time.Minute, "99999999H": math.MaxInt64,
		"": -1, "S": -1, "5": -1, "5s": -1, "-5S": -1, "+5S": -1, "1_0S": -1, "123456789n": -1,
	} {
		if got, ok := ParseTimeout(text); ok != (want >= 0) || ok && got != want {
			t.Errorf("%q: got %v, %v", text, got, ok)
		}
	}
}

func FuzzHeadersSurviveTheWire(f *testing.F) {
	f.Add(int64(0), "5S")
	f.Add(int64(100_000_001), "100% \x00☺")
	f.Add(int64(math.MaxInt64), "99999999H")
	f.Fuzz(func(t *testing.T, n int64, text string) {
		d := time.Duration(max(n, 0))
		if got, ok := ParseTimeout(FormatTimeout(d)); !ok || got < d || got-d > d/10_000 {
			t.Errorf("%v became %v", d, got)
		}
		if got, ok := ParseTimeout(text); ok && got < 0 {
			t.Errorf("%q is %v", text, got)
		}
		h := http.Header{}
		SetError(h, http.StatusServiceUnavailable, text+".")
		got, err := url.PathUnescape(h.Get(MessageHeader))
		if status, _ := StatusOf(h); status != http.StatusServiceUnavailable || err != nil || got != text+"." {
			t.Errorf("%q became %v", text, h)
		}
	})
}

func TestOnlyGRPCIsACall(t *testing.T) {
	for kind, want := range map[string]bool{
		"application/grpc": true, "application/grpc+proto": true, "application/grpc; x=y": true,
		"application/grpc-web": false, "application/json": false, "": false,
	} {
		if IsCall(&http.Request{Method: http.MethodPost, ProtoMajor: 2, Header: http.Header{"Content-Type": {kind}}}) != want {
			t.Errorf("%q: want %v", kind, want)
		}
	}
}

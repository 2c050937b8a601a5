package oauth2client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/virga/virga/client"
	"github.com/virga/virga/internal/spring/springkeys/tokenkeys"
)

// A slowIssuer takes a second to grant a token for ten minutes. Its tokens are numbered.
type slowIssuer struct {
	asked atomic.Int64
	down  atomic.Bool
}

func (s *slowIssuer) RoundTrip(req *http.Request) (*http.Response, error) {
	n := s.asked.Add(1)
	select {
	case <-req.Context().Done():
		return nil, req.Context().Err()
	case <-time.After(time.Second):
	}
	if s.down.Load() {
		return nil, errors.New("connection refused")
	}
	body := fmt.Sprintf(`{"access_token":"%d","expires_in":600}`, n)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func newSource(t *testing.T) (*source, *slowIssuer) {
	f, issuer := newFetcher(slog.New(slog.DiscardHandler)), new(slowIssuer)
	f.http.Transport = issuer
	t.Cleanup(f.close)
	return &source{Registration: tokenkeys.Registration{Name: "orders", TokenURL: "http://127.0.0.1:1/token?key=hunter2"}, fetcher: f}, issuer
}

func wantToken(t *testing.T, s *source, want string, wait time.Duration) client.Token {
	t.Helper()
	start := time.Now()
	token, err := s.token(t.Context())
	if err != nil || token.Value != want || time.Since(start) != wait {
		t.Errorf("got %q, %v after %v; want %q after %v", token.Value, err, time.Since(start), want, wait)
	}
	return token
}

func TestCallsShareARequestAndKeepTheirOwnDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSource(t)
		hurried, cancel := context.WithTimeout(t.Context(), time.Second/4)
		defer cancel()
		if _, err := s.token(hurried); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a call in a hurry got %v", err)
		}
		var calls sync.WaitGroup
		for range 20 {
			calls.Go(func() { wantToken(t, s, "1", 3*time.Second/4) })
		}
		calls.Wait()
	})
}

func TestATokenIsRenewedBeforeItExpiresAndOutlivesTheIssuer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, issuer := newSource(t)
		wantToken(t, s, "1", time.Second)
		time.Sleep(550 * time.Second)
		wantToken(t, s, "1", 0)
		time.Sleep(2 * time.Second)
		wantToken(t, s, "2", 0)

		issuer.down.Store(true)
		time.Sleep(550 * time.Second)
		for range 400 {
			wantToken(t, s, "2", 0)
			time.Sleep(100 * time.Millisecond)
		}
		if n := issuer.asked.Load(); n > 23 {
			t.Errorf("the issuer was asked %d times in 40 s", n)
		}
		time.Sleep(time.Minute)
		if _, err := s.token(t.Context()); err == nil || err.Error() != "registration orders: connection refused" {
			t.Errorf("with an expired token: %v", err)
		}

		issuer.down.Store(false)
		time.Sleep(retryInterval)
		wantToken(t, s, fmt.Sprint(issuer.asked.Load()+1), time.Second)
	})
}

func TestARejectedTokenIsRenewedUnlessItIsNew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newSource(t)
		first := wantToken(t, s, "1", time.Second)
		for _, want := range []string{"1", "2", "2"} {
			first.Rejected()
			_, _ = s.token(t.Context())
			time.Sleep(minRejectedAge)
			wantToken(t, s, want, 0)
		}
	})
}

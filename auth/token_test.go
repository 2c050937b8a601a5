package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/virga/virga/internal/test/mockissuer"
)

const testSecret = "a secret of at least thirty-two bytes"

func mustVerifier(t testing.TB, s Settings) *Verifier {
	t.Helper()
	v, err := New(s)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func bearer(token string) []string { return []string{"Bearer " + token} }

func signed(claims jwt.MapClaims) []string {
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(testSecret))
	return bearer(token)
}

func TestClocksMayDifferByAMinute(t *testing.T) {
	v, now := mustVerifier(t, Settings{JWT: JWT{Secret: testSecret}}), time.Now().Unix()
	for _, c := range []struct {
		nbf, exp int64
		want     error
	}{{-99, -40, nil}, {-99, -61, jwt.ErrTokenExpired}, {59, 99, nil}, {80, 99, jwt.ErrTokenNotValidYet}} {
		if _, err := v.Verify(t.Context(), signed(jwt.MapClaims{"nbf": now + c.nbf, "exp": now + c.exp})); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestOnlyAccessTokensAreAccepted(t *testing.T) {
	v := mustVerifier(t, Settings{JWT: JWT{Secret: testSecret}})
	for kind, valid := range map[string]bool{"JWT": true, "at+jwt": true, "application/AT+JWT": true, "application/okta-internal-at+jwt": true, "logout+jwt": false, "secevent+jwt": false} {
		token := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"exp": time.Now().Unix() + 99})
		token.Header["typ"] = kind
		text, _ := token.SignedString([]byte(testSecret))
		if _, err := v.Verify(t.Context(), []string{"Bearer " + text}); (err == nil) != valid {
			t.Errorf("%s: got %v", kind, err)
		}
	}
}

// manyTokens returns 10,000 tokens of the size that Keycloak issues.
func manyTokens() (tokens [][]string) {
	for i := range 10_000 {
		tokens = append(tokens, signed(jwt.MapClaims{"jti": i, "exp": time.Now().Add(time.Hour).Unix(), "more": strings.Repeat("x", 1000)}))
	}
	return tokens
}

func TestTenThousandTokensAreEachCheckedOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		v, tokens := mustVerifier(t, Settings{JWT: JWT{Secret: testSecret}}), manyTokens()
		var first []*Identity
		for _, token := range tokens {
			id, _ := v.Verify(t.Context(), token)
			first = append(first, id)
		}
		for i, token := range tokens {
			if id, err := v.Verify(t.Context(), token); err != nil || id != first[i] {
				t.Fatalf("token %d was not in the cache: %v", i, err)
			}
		}
		time.Sleep(jwtCacheTTL)
		if id, _ := v.Verify(t.Context(), tokens[0]); id == first[0] || v.tokens.cache.entries.Len() != 1 {
			t.Errorf("after their time, the cache has %d tokens", v.tokens.cache.entries.Len())
		}
	})
}

func BenchmarkTenThousandTokens(b *testing.B) {
	v, tokens := mustVerifier(b, Settings{JWT: JWT{Secret: testSecret}}), manyTokens()
	for i := 0; b.Loop(); i++ {
		if _, err := v.Verify(b.Context(), tokens[i%len(tokens)]); err != nil {
			b.Fatal(err)
		}
	}
}

func TestCacheIsBoundedInBytes(t *testing.T) {
	c, id := newTokenCache(), new(Identity)
	key := func(i int) tokenDigest { return sha256.Sum256(fmt.Append(nil, i)) }
	for i := range 100 {
		c.add(key(i/2), cachedToken{id, time.Now().Add(time.Hour), maxCachedBytes / 10})
	}
	if c.entries.Len() != 10 || c.get(key(39)) != nil || c.get(key(40)) != id {
		t.Errorf("the cache has %d tokens and %d bytes", c.entries.Len(), c.bytes)
	}
}

func TestDiscoveryTriesSpringSecuritysAddresses(t *testing.T) {
	t.Parallel()
	for status, want := range map[int][]string{
		404: {"/a/b/.well-known/openid-configuration", "/.well-known/openid-configuration/a/b", "/.well-known/oauth-authorization-server/a/b"},
		500: {"/a/b/.well-known/openid-configuration"},
	} {
		paths := make(chan string, 10)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			paths <- r.URL.Path
			w.WriteHeader(status)
		}))
		token := mockissuer.New(t).JWT(nil)
		_, err := mustVerifier(t, Settings{JWT: JWT{Issuer: server.URL + "/a/b/"}}).Verify(t.Context(), bearer(token))
		server.Close()
		var got []string
		for len(paths) > 0 {
			got = append(got, <-paths)
		}
		if !errors.Is(err, ErrUnavailable) || !slices.Equal(got, want) {
			t.Errorf("after %d: asked for %q, and got %v", status, got, err)
		}
	}
}

func TestIntrospection(t *testing.T) {
	t.Parallel()
	issuer := mockissuer.New(t)
	s := Introspection{URL: issuer.IntrospectionURL, ClientID: mockissuer.ClientID, ClientSecret: mockissuer.ClientSecret}
	v, token := mustVerifier(t, Settings{Introspection: s}), issuer.Opaque(mockissuer.Claims{"scope": "read write"})
	id, err := v.Verify(t.Context(), bearer(token))
	if err != nil || fmt.Sprint(id.Subject, id.Scopes) != "ann[read write]" || id.Token() != token {
		t.Fatalf("Verify = %v, %v", id, err)
	}
	if strings.Contains(fmt.Sprintf("%v %+v %#v", id, id, id), token) {
		t.Error("printing the identity shows its token")
	}

	issuer.Revoke(token)
	for _, invalid := range []string{token, "", "two words"} {
		if _, err := v.Verify(t.Context(), bearer(invalid)); err == nil || errors.Is(err, ErrUnavailable) {
			t.Errorf("%q: got %v", invalid, err)
		}
	}
	if n := issuer.Introspections.Load(); n != 2 {
		t.Errorf("the issuer was asked %d times", n)
	}

	s.ClientSecret = "hunter2"
	_, err = mustVerifier(t, Settings{Introspection: s}).Verify(t.Context(), bearer(token))
	if !errors.Is(err, ErrUnavailable) || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "401") {
		t.Errorf("with a wrong secret: %v", err)
	}
}

// A slowIssuer takes a second to say that a token is active for a further 40 s.
type slowIssuer struct{ asked atomic.Int64 }

func (s *slowIssuer) RoundTrip(*http.Request) (*http.Response, error) {
	s.asked.Add(1)
	time.Sleep(time.Second)
	body := fmt.Sprintf(`{"active":true,"exp":%d}`, time.Now().Add(40*time.Second).Unix())
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestIntrospectionIsSharedAndCachedForALimitedTime(t *testing.T) {
	for ttl, kept := range map[time.Duration]time.Duration{30 * time.Second: 29 * time.Second, time.Hour: 40 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			v, issuer := mustVerifier(t, Settings{Introspection: Introspection{URL: "http://127.0.0.1:1", ClientID: "a", CacheTTL: ttl}}), new(slowIssuer)
			v.tokens.introspector.client.Transport = issuer
			verify := func(wantAsked int64) {
				if _, err := v.Verify(t.Context(), bearer("token")); err != nil || issuer.asked.Load() != wantAsked {
					t.Errorf("got %v after %d requests, want %d", err, issuer.asked.Load(), wantAsked)
				}
			}
			hurried, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			defer cancel()
			if _, err := v.Verify(hurried, bearer("token")); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a request in a hurry got %v", err)
			}
			var callers sync.WaitGroup
			for range 20 {
				callers.Go(func() { verify(1) })
			}
			callers.Wait()
			time.Sleep(kept - time.Second)
			verify(1)
			time.Sleep(2 * time.Second)
			verify(2)
		})
	}
}

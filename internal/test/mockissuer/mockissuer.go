// Package mockissuer is an OAuth2 authorization server for tests.
package mockissuer

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// The credentials of the only client. The secret needs escaping in every encoding.
const (
	ClientID     = "orders"
	ClientSecret = "s3cret+/ =:%é"
)

// Claims are those of a token.
type Claims = map[string]any

// An Issuer publishes a key, and has endpoints for introspection and client credentials.
// Like Keycloak's, its URL has a path. Of the addresses for discovery it serves only
// RFC 8414's, which is the last that a client tries.
type Issuer struct {
	URL, KeysURL, IntrospectionURL, TokenURL string

	// Down makes every answer a 503.
	Down atomic.Bool
	// Introspections and Grants count the requests to those endpoints.
	Introspections, Grants atomic.Int64

	key    *rsa.PrivateKey
	opaque sync.Map // claims by token
}

// New starts an Issuer, which stops when the test ends.
func New(t testing.TB) *Issuer {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	i, mux := &Issuer{key: key}, http.NewServeMux()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if i.Down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	root := "http://" + server.Listener.Addr().String()
	i.URL, i.KeysURL, i.IntrospectionURL, i.TokenURL = root+"/realms/shop", root+"/keys", root+"/introspect", root+"/token"
	mux.HandleFunc("GET /.well-known/oauth-authorization-server/realms/shop", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, Claims{"issuer": i.URL, "jwks_uri": i.KeysURL, "token_endpoint": i.TokenURL})
	})
	mux.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		modulus := base64.RawURLEncoding.EncodeToString(key.N.Bytes())
		reply(w, Claims{"keys": []Claims{{"kty": "RSA", "kid": "1", "use": "sig", "alg": "RS256", "e": "AQAB", "n": modulus}}})
	})
	mux.Handle("POST /introspect", forClient(&i.Introspections, i.introspect))
	mux.Handle("POST /token", forClient(&i.Grants, i.grant))
	server.Start()
	t.Cleanup(server.Close)
	return i
}

// PublicKey returns the key that verifies the issuer's JWTs.
func (i *Issuer) PublicKey() *rsa.PublicKey { return &i.key.PublicKey }

func reply(w http.ResponseWriter, body Claims) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}

// forClient answers wrong credentials as a careless server might: by quoting them.
func forClient(count *atomic.Int64, answer func(*http.Request) Claims) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count.Add(1)
		id, secret := r.PostFormValue("client_id"), r.PostFormValue("client_secret")
		if user, password, ok := r.BasicAuth(); ok {
			id, _ = url.QueryUnescape(user)
			secret, _ = url.QueryUnescape(password)
		}
		if id != ClientID || secret != ClientSecret {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			reply(w, Claims{"error": "invalid_client", "error_description": "wrong secret " + secret})
			return
		}
		reply(w, answer(r))
	})
}

func (i *Issuer) introspect(r *http.Request) Claims {
	if claims, ok := i.opaque.Load(r.PostFormValue("token")); ok {
		return claims.(Claims)
	}
	return Claims{"active": false}
}

func (i *Issuer) grant(r *http.Request) Claims {
	token := i.JWT(Claims{"sub": ClientID, "scope": r.PostFormValue("scope"), "jti": rand.Text()})
	return Claims{"access_token": token, "token_type": "Bearer", "expires_in": 3600}
}

// complete adds an issuer, the subject ann and an expiry, and removes the claims that are nil.
func (i *Issuer) complete(claims Claims) Claims {
	all := Claims{"iss": i.URL, "sub": "ann", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	return all
}

// JWT returns a signed token, which is valid unless the claims say otherwise.
func (i *Issuer) JWT(claims Claims) string { return i.JWTWithHeader(Claims{"kid": "1"}, claims) }

// JWTWithHeader is JWT with other fields in the token's header.
func (i *Issuer) JWTWithHeader(header, claims Claims) string {
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims(i.complete(claims)))
	maps.Copy(token.Header, header)
	text, err := token.SignedString(i.key)
	if err != nil {
		panic(err) // the test gave a claim that is not JSON
	}
	return text
}

// Opaque returns a token that is active until it is revoked.
func (i *Issuer) Opaque(claims Claims) string {
	token, all := rand.Text(), i.complete(claims)
	all["active"] = true
	i.opaque.Store(token, all)
	return token
}

// Revoke ends an opaque token.
func (i *Issuer) Revoke(token string) { i.opaque.Delete(token) }

package auth

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// The gateway's tests cover the kinds of key, key rotation and forged tokens.

func TestOnlyOneValidHeaderIsAccepted(t *testing.T) {
	basic := func(text string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(text)) }
	good := basic("ann:hunter2")
	empty, err := New(Settings{})
	if err != nil {
		t.Fatal(err)
	}
	v, err := empty.WithSettings(Settings{Users: []User{{Name: "ann", Password: "hunter2"}}})
	if err != nil {
		t.Fatal(err)
	}
	if id, err := v.Verify(t.Context(), []string{good}); err != nil || id.Subject != "ann" {
		t.Errorf("Verify = %v, %v", id, err)
	}
	if _, err := empty.Verify(t.Context(), []string{good}); err == nil {
		t.Error("empty settings accepted a user")
	}
	for _, values := range [][]string{nil, {""}, {good, good}, {basic("ann:hunter22")}, {"Bearer hunter2"}} {
		if id, err := v.Verify(t.Context(), values); id != nil || err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Verify(%q) = %v, %v", values, id, err)
		}
	}
}

func TestKeySetURLMustBeHTTP(t *testing.T) {
	_, err := New(Settings{JWT: JWT{JWKSURL: "forward:/keys"}})
	if e, ok := errors.AsType[*SettingError](err); !ok || e.Field != "JWT.JWKSURL" {
		t.Errorf("New = %v", err)
	}
}

func TestRememberedTokenStillExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := strings.Repeat("k", 32)
		v, err := newTokenVerifier(Settings{JWT: JWT{Secret: key}})
		if err != nil {
			t.Fatal(err)
		}
		token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"exp": time.Now().Add(10 * time.Second).Unix()}).SignedString([]byte(key))
		if _, err := v.verify(t.Context(), token); err != nil {
			t.Fatal(err)
		}
		time.Sleep(11*time.Second + clockSkew)
		if _, err := v.verify(t.Context(), token); !errors.Is(err, jwt.ErrTokenExpired) {
			t.Errorf("got %v, want it expired", err)
		}
	})
}

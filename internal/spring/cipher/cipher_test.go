package cipher

import (
	"errors"
	"strings"
	"testing"
)

func mustNew(t testing.TB, key, salt string) *Cipher {
	t.Helper()
	c, err := New(key, salt)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

const springValue = "4b0febebd439db7ca77153cb254520c3b7232ac29355d07869433f1ecf55fe94"

func TestDecryptsWhatSpringEncrypted(t *testing.T) {
	for _, tt := range []struct{ key, text, want string }{
		{"password", springValue, "value"},
		{"password", "{cipher}{key:main}" + strings.ToUpper(springValue) + "\n", "value"},
		{"pie", "{cipher}bf29452295df354e6153c5b31b03ef23c70e55fba24299aa85c63438f1c43c95", "test"},
	} {
		if got, err := mustNew(t, tt.key, "").Decrypt(tt.text); got != tt.want || err != nil {
			t.Errorf("Decrypt(%q) = %q, %v; want %q", tt.text, got, err, tt.want)
		}
	}
}

func TestRoundTripAtEveryPadding(t *testing.T) {
	c := mustNew(t, "k", "0a0b")
	for n := range 40 {
		plain := strings.Repeat("x", n) + strings.Repeat("é", n%2)
		text := c.Encrypt(plain)
		if got, err := c.Decrypt(text); got != plain || err != nil {
			t.Errorf("%q came back as %q, %v", plain, got, err)
		}
		if text == c.Encrypt(plain) {
			t.Errorf("%q was encrypted the same way twice", plain)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, text := range []string{"", "zz", springValue[:32], springValue[:62], springValue} {
		if _, err := mustNew(t, "another", "").Decrypt(text); !errors.Is(err, ErrInvalid) {
			t.Errorf("Decrypt(%q) = %v, want ErrInvalid", text, err)
		}
	}
	for _, tt := range [][2]string{{"", ""}, {"k", "xyz"}, {"-----BEGIN RSA PRIVATE KEY-----", ""}} {
		if _, err := New(tt[0], tt[1]); err == nil {
			t.Errorf("New(%q, %q) succeeded", tt[0], tt[1])
		}
	}
}

func FuzzDecrypt(f *testing.F) {
	f.Add(springValue)
	c := mustNew(f, "password", "")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := c.Decrypt(text); err != nil && !errors.Is(err, ErrInvalid) {
			t.Fatal(err)
		}
	})
}

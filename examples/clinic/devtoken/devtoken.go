// Package devtoken stands in for an identity provider, in development and in tests.
// The services do not import it: they know only its public key.
package devtoken

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// Sign returns a token that lasts an hour, with its roles where Keycloak puts them.
// It uses the key in dir, which it creates if need be. Services verify it with dir/public.pem.
func Sign(dir, subject string, roles ...string) (string, error) {
	key, err := loadKey(dir)
	if err != nil {
		return "", err
	}
	return jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
		"sub": subject, "aud": "clinic", "exp": time.Now().Add(time.Hour).Unix(),
		"realm_access": map[string]any{"roles": roles},
	}).SignedString(key)
}

func loadKey(dir string) (*rsa.PrivateKey, error) {
	file := filepath.Join(dir, "private.pem")
	text, err := os.ReadFile(file)
	if err == nil {
		return jwt.ParseRSAPrivateKeyFromPEM(text)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	public, _ := x509.MarshalPKIXPublicKey(&key.PublicKey) // fails only for an unknown type of key
	return key, errors.Join(
		os.MkdirAll(dir, 0o700),
		writePEM(filepath.Join(dir, "public.pem"), "PUBLIC KEY", public),
		writePEM(file, "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)))
}

func writePEM(file, kind string, der []byte) error {
	return os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}

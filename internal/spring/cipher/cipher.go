// Package cipher is the symmetric scheme behind Spring Cloud's {cipher} values:
// AES-256-CBC under a key from PBKDF2-HMAC-SHA1, written as the hex of the IV
// and the ciphertext. It hides a value but does not authenticate it.
package cipher

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Prefix starts an encrypted property value.
const Prefix = "{cipher}"

// ErrInvalid is every failure to decrypt. Causes are not told apart, since that
// would help to guess a plain text from its padding.
var ErrInvalid = errors.New("the text was not encrypted with this key")

// A Cipher encrypts and decrypts with one key. It is safe for concurrent use.
type Cipher struct{ block cipher.Block }

// New returns the Cipher for encrypt.key and encrypt.salt. The salt is in hex,
// and empty means Spring's default.
func New(key, salt string) (*Cipher, error) {
	if key == "" {
		return nil, errors.New("the encryption key is empty")
	}
	if strings.Contains(key, "PRIVATE KEY-----") || strings.Contains(key, "PUBLIC KEY-----") {
		return nil, errors.New("RSA encryption keys are not supported; use a symmetric key")
	}
	rawSalt, err := hex.DecodeString(cmp.Or(salt, "deadbeef"))
	if err != nil {
		return nil, errors.New("the encryption salt must be an even number of hex digits")
	}
	derived, err := pbkdf2.Key(sha1.New, key, rawSalt, 1024, 32)
	if err != nil {
		return nil, fmt.Errorf("derive the encryption key: %w", err)
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, fmt.Errorf("derive the encryption key: %w", err)
	}
	return &Cipher{block}, nil
}

// Encrypt returns the hex form of plain, without Prefix. Every call gives
// another result.
func (c *Cipher) Encrypt(plain string) string {
	padding := aes.BlockSize - len(plain)%aes.BlockSize
	out := make([]byte, aes.BlockSize, aes.BlockSize+len(plain)+padding)
	rand.Read(out)
	out = append(append(out, plain...), bytes.Repeat([]byte{byte(padding)}, padding)...)
	iv, body := out[:aes.BlockSize], out[aes.BlockSize:]
	cipher.NewCBCEncrypter(c.block, iv).CryptBlocks(body, body)
	return hex.EncodeToString(out)
}

var prefixes = regexp.MustCompile(`^(\{[^{}]*\})*`)

// Decrypt reverses Encrypt. It skips Prefix and any {name:value} after it, and
// fails only with ErrInvalid.
func (c *Cipher) Decrypt(text string) (string, error) {
	raw, err := hex.DecodeString(strings.TrimSpace(prefixes.ReplaceAllString(strings.TrimSpace(text), "")))
	if err != nil || len(raw) < 2*aes.BlockSize || len(raw)%aes.BlockSize != 0 {
		return "", ErrInvalid
	}
	iv, body := raw[:aes.BlockSize], raw[aes.BlockSize:]
	cipher.NewCBCDecrypter(c.block, iv).CryptBlocks(body, body)
	last := body[len(body)-1:]
	padding := int(last[0])
	plain, padded := bytes.CutSuffix(body, bytes.Repeat(last, padding))
	// One wrong key in 256 gives valid padding; hardly any also gives UTF-8.
	if padding == 0 || padding > aes.BlockSize || !padded || !utf8.Valid(plain) {
		return "", ErrInvalid
	}
	return string(plain), nil
}

package server

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/virga/virga/internal/spring/cipher"
	"github.com/virga/virga/internal/spring/props"
)

const maxSecretSize = 1 << 20

func (s Settings) cipher() (*cipher.Cipher, error) {
	if s.EncryptKey == "" {
		return nil, nil
	}
	return cipher.New(s.EncryptKey, s.EncryptSalt)
}

// decrypt renames a key that it cannot decrypt to invalid.KEY, as Spring does.
func (s *Server) decrypt(src source) source {
	encrypted := func(p props.Property) bool { return strings.HasPrefix(p.Value, cipher.Prefix) }
	if s.cipher == nil || s.settings.LeaveEncrypted || !slices.ContainsFunc(src.properties, encrypted) {
		return src
	}
	src.properties, src.decrypted = slices.Clone(src.properties), map[string]bool{}
	for i := range src.properties {
		p := &src.properties[i]
		if !encrypted(*p) {
			continue
		}
		var err error
		if p.Value, err = s.cipher.Decrypt(p.Value); err != nil {
			s.log.Warn("cannot decrypt a value", "file", src.name, "line", p.Line, "key", p.Key, "error", err)
			p.Key, p.Value = "invalid."+p.Key, "<n/a>"
		}
		src.decrypted[p.Key] = true
	}
	return src
}

func cryptError(w http.ResponseWriter, code int, status, description string) {
	writeJSON(w, code, map[string]string{"status": status, "description": description})
}

func (s *Server) hasKey(w http.ResponseWriter) bool {
	if s.cipher == nil {
		cryptError(w, http.StatusNotFound, "NO_KEY", "no encryption key is set")
	}
	return s.cipher != nil
}

func (s *Server) encryptStatus(w http.ResponseWriter) {
	if s.hasKey(w) {
		writeJSON(w, http.StatusOK, map[string]string{"status": "OK"})
	}
}

func (s *Server) crypt(w http.ResponseWriter, r *http.Request, encrypt bool) {
	if !s.hasKey(w) {
		return
	}
	limit := int64(maxSecretSize)
	if !encrypt {
		limit *= 3 // hex, with room for the IV and prefixes
	}
	text, err := readText(r, http.MaxBytesReader(w, r.Body, limit))
	if err == nil && encrypt {
		text = s.cipher.Encrypt(text)
	} else if err == nil {
		text, err = s.cipher.Decrypt(strings.TrimSpace(text))
	}
	if err != nil {
		cryptError(w, http.StatusBadRequest, "INVALID", err.Error())
		return
	}
	write(w, http.StatusOK, textType, []byte(text))
}

// readText reads a body that curl -d may have labelled as a form. A form of
// one name and no value stands for the name, as in Spring.
func readText(r *http.Request, body io.Reader) (string, error) {
	data, err := io.ReadAll(body)
	text, kind := string(data), r.Header.Get("Content-Type")
	if err != nil || strings.HasPrefix(kind, "text/plain") {
		return text, err
	}
	name, isForm := strings.CutSuffix(text, "=")
	decoded, err := url.QueryUnescape(name)
	switch encoded := err == nil && !strings.Contains(name, "="); {
	case encoded && isForm:
		return decoded, nil
	case encoded && strings.Contains(text, "%") && strings.HasPrefix(kind, "application/x-www-form-urlencoded"):
		return "", errors.New("the text may or may not be URL-encoded; send it as it is, with Content-Type: text/plain")
	}
	return text, nil
}

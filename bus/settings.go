package bus

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/nats-io/nats.go"

	"github.com/virga/virga/internal/transport/tlsfiles"
)

// DefaultSubject is the subject of a bus whose settings name none.
const DefaultSubject = "springCloudBus"

// Settings say which bus to join, and as whom. NATS requires only URLs.
// Another [Transport] decides for itself what the URLs and credentials mean.
type Settings struct {
	// URLs are servers of one NATS cluster, as host:port or with the scheme
	// nats, tls, ws or wss. A URL may carry user:password@ or token@.
	URLs []string
	// Subject keeps fleets that share a cluster apart. The bus uses it and
	// the subjects below it.
	Subject string
	// ID is what destinations are matched against; see [NewID].
	ID string
	// Names are further application names that address this instance:
	// those under which it fetches configuration.
	Names []string
	// Acks says how this instance answers refresh events.
	Acks AckSettings

	Username, Password string
	Token              string
	CredentialsFile    string // a NATS .creds file

	// CAFile holds the authorities to trust in place of the system's, and
	// CertFile and KeyFile a client certificate. Any of them turns TLS on.
	CAFile, CertFile, KeyFile string
}

// AckSettings say how an instance answers refresh events.
type AckSettings struct {
	// Off sends no answers. The instance still refreshes.
	Off bool
	// Destination is that of the answers. Empty means every instance.
	Destination string
}

// Validate reports the first error in s, as settings for NATS. It reads no file.
func (s Settings) Validate() error {
	if len(s.URLs) == 0 {
		return errors.New("no server URL")
	}
	switch {
	case slices.ContainsFunc(s.URLs, func(raw string) bool { return parseURL(raw) == nil }):
		// The URL is not quoted, since it may hold a password.
		return errors.New("a server URL is not of the form nats://host:port (or tls, ws, wss)")
	case s.Password != "" && s.Username == "":
		return errors.New("a password needs a user name")
	case (s.CertFile == "") != (s.KeyFile == ""):
		return errors.New("a client certificate needs both its file and its key file")
	}
	return s.validateSubject()
}

func (s Settings) validateSubject() error {
	if s.Subject != "" && (slices.Contains(strings.Split(s.Subject, "."), "") ||
		strings.ContainsAny(s.Subject, "*>") || strings.ContainsFunc(s.Subject, unicode.IsSpace)) {
		return fmt.Errorf("subject %q has a space, a wildcard or an empty part", s.Subject)
	}
	return nil
}

func parseURL(raw string) *url.URL {
	if !strings.Contains(raw, "://") {
		raw = "nats://" + raw
	}
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || strings.Contains(raw, ",") ||
		!slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
		return nil
	}
	return u
}

// hosts names the servers without their credentials.
func (s Settings) hosts() string {
	hosts := make([]string, len(s.URLs))
	for i, raw := range s.URLs {
		hosts[i] = parseURL(raw).Host
	}
	return strings.Join(hosts, ",")
}

// checkCredentialsFile rejects a malformed file, which nats.go would retry
// forever. Given a file with only a seed, it would even send the seed as the JWT.
func (s Settings) checkCredentialsFile() error {
	if s.CredentialsFile == "" {
		return nil
	}
	var o nats.Options
	if err := nats.UserCredentials(s.CredentialsFile)(&o); err != nil {
		return err
	}
	jwt, jwtErr := o.UserJWT()
	_, seedErr := o.SignatureCB(nil)
	if jwtErr != nil || seedErr != nil || strings.Count(jwt, ".") != 2 || strings.Contains(jwt, "\n") {
		return fmt.Errorf("%s is not a .creds file with a user's JWT and seed", s.CredentialsFile)
	}
	return nil
}

func (s Settings) security(log *slog.Logger) []nats.Option {
	options := []nats.Option{nats.UserInfo(s.Username, s.Password), nats.Token(s.Token), s.tls(log)}
	if s.CredentialsFile != "" {
		options = append(options, nats.UserCredentials(s.CredentialsFile))
	}
	return options
}

// tls makes each attempt to connect use the current files, if s names any.
func (s Settings) tls(log *slog.Logger) nats.Option {
	return func(o *nats.Options) error {
		files, err := tlsfiles.Load(tlsfiles.Sources{Certificate: s.CertFile, Key: s.KeyFile, Authorities: s.CAFile}, log)
		if files == nil {
			return err
		}
		var certificate nats.TLSCertHandler
		if s.CertFile != "" {
			certificate = func() (tls.Certificate, error) { return *files.Current().Certificate, nil }
		}
		authorities := func() (*x509.CertPool, error) { return files.Current().Authorities, nil }
		return nats.ClientTLSConfig(certificate, authorities)(o)
	}
}

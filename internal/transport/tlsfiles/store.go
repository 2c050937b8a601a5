package tlsfiles

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// A Store is a PKCS12 key store or trust store.
type Store struct {
	// File is the name of a file, or "base64:" and its content.
	File     string
	Password string `json:"-"`
	// Alias chooses among several keys.
	Alias string
}

// An entry is a private key of a store.
type entry struct {
	alias string
	key   crypto.Signer
}

// contents are the keys of a store, and all its certificates.
type contents struct {
	entries      []entry
	certificates []*x509.Certificate
	// trusts means that some of the certificates are marked as trusted.
	trusts bool
}

// identity returns the store's certificate chain and key.
func (s Store) identity(data []byte) (*tls.Certificate, error) {
	c, err := s.decode(data)
	if err != nil {
		return nil, err
	}
	var aliases []string
	for _, e := range c.entries {
		aliases = append(aliases, e.alias)
	}
	i := slices.IndexFunc(aliases, func(alias string) bool { return strings.EqualFold(alias, s.Alias) })
	switch {
	case len(aliases) == 1 && (s.Alias == "" || aliases[0] == ""):
		i = 0
	case s.Alias == "":
		return nil, fmt.Errorf("it has several keys; choose one of the aliases %q", aliases)
	case i < 0:
		return nil, fmt.Errorf("no key has the alias %q; the aliases are %q", s.Alias, aliases)
	}
	chain := c.takeChain(c.entries[i].key)
	if chain == nil {
		return nil, errors.New("it has no certificate for its key")
	}
	pair := &tls.Certificate{PrivateKey: c.entries[i].key, Leaf: chain[0]}
	for _, certificate := range chain {
		pair.Certificate = append(pair.Certificate, certificate.Raw)
	}
	return pair, nil
}

// authorities returns what Java trusts in the store: the certificates that are
// marked as trusted, and each key's own certificate, but not its issuers.
func (s Store) authorities(data []byte) (*x509.CertPool, error) {
	trusted, err := pkcs12.DecodeTrustStore(data, s.Password)
	if err != nil && !says(err, "not marked as trusted") {
		trusted, err = s.trustedBesideKeys(data)
	}
	switch {
	case says(err, "not marked as trusted"), err == nil && len(trusted) == 0:
		return nil, errors.New("it has no certificate that is marked as trusted, so Java would trust none; " +
			"make a new one with: keytool -importcert -alias ca -file ca.pem -keystore trust.p12")
	case err != nil:
		return nil, err
	}
	pool := x509.NewCertPool()
	for _, certificate := range trusted {
		pool.AddCert(certificate)
	}
	return pool, nil
}

func (s Store) trustedBesideKeys(data []byte) (trusted []*x509.Certificate, err error) {
	c, err := s.decode(data)
	if err != nil {
		return nil, err
	}
	for _, e := range c.entries {
		if chain := c.takeChain(e.key); chain != nil {
			trusted = append(trusted, chain[0])
		}
	}
	if c.trusts {
		// keytool stores a certificate once for each entry that has it.
		trusted = append(trusted, c.certificates...)
	}
	return trusted, nil
}

// decode reads a store that has keys. Of the library's two decoders, only ToPEM
// reads aliases and several keys, and only DecodeChain reads Ed25519 keys and
// trusted certificates.
func (s Store) decode(data []byte) (contents, error) {
	blocks, err := pkcs12.ToPEM(data, s.Password) //nolint:staticcheck // its keys are not PKCS #8, which fromBlocks allows for
	if err == nil {
		return fromBlocks(blocks)
	}
	const javaTrustedAttribute = "2.16.840.1.113894.746875.1.1"
	trusts := says(err, javaTrustedAttribute)
	key, first, others, err := pkcs12.DecodeChain(data, s.Password)
	if err != nil {
		return contents{}, s.explain(data, err)
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return contents{}, errors.New("its key cannot sign")
	}
	return contents{entries: []entry{{key: signer}}, certificates: append(others, first), trusts: trusts}, nil
}

func fromBlocks(blocks []*pem.Block) (c contents, err error) {
	for _, block := range blocks {
		if block.Type == "CERTIFICATE" {
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return c, err
			}
			c.certificates = append(c.certificates, certificate)
			continue
		}
		e := entry{alias: block.Headers["friendlyName"]}
		if e.key, err = x509.ParsePKCS1PrivateKey(block.Bytes); err != nil {
			e.key, err = x509.ParseECPrivateKey(block.Bytes)
		}
		if err != nil {
			return c, err
		}
		c.entries = append(c.entries, e)
	}
	if len(c.entries) == 0 {
		return c, errNoKey
	}
	return c, nil
}

var errNoKey = errors.New("it has no private key")

// takeChain removes and returns the certificate of key, followed by its issuers.
// It returns nil if there is none.
func (c *contents) takeChain(key crypto.Signer) (chain []*x509.Certificate) {
	public := key.Public().(interface{ Equal(crypto.PublicKey) bool }) // as all of the standard library's are
	wanted := func(certificate *x509.Certificate) bool { return public.Equal(certificate.PublicKey) }
	for i := slices.IndexFunc(c.certificates, wanted); i >= 0; i = slices.IndexFunc(c.certificates, wanted) {
		last := c.certificates[i]
		chain, c.certificates = append(chain, last), slices.Delete(c.certificates, i, i+1)
		if bytes.Equal(last.RawIssuer, last.RawSubject) {
			break
		}
		wanted = func(issuer *x509.Certificate) bool {
			return bytes.Equal(issuer.RawSubject, last.RawIssuer) &&
				(last.AuthorityKeyId == nil || issuer.SubjectKeyId == nil || bytes.Equal(last.AuthorityKeyId, issuer.SubjectKeyId))
		}
	}
	return chain
}

// explain adds the way forward to an error of the library.
func (s Store) explain(data []byte, err error) error {
	convert := "keytool -importkeystore -srckeystore " + name(s.File) + " -destkeystore new.p12 -deststoretype PKCS12"
	switch {
	case bytes.HasPrefix(data, []byte{0xfe, 0xed, 0xfe, 0xed}), bytes.HasPrefix(data, []byte{0xce, 0xce, 0xce, 0xce}):
		return errors.New("it is in the JKS or JCEKS format; convert it to PKCS12, which Java reads too, with: " + convert)
	case isText(string(data)):
		return errors.New("it holds PEM, not PKCS12; name it as a certificate, not as a store")
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return errors.New("its password is wrong")
	case says(err, "private key missing"):
		return errNoKey
	case says(err, "exactly one key bag"):
		return errors.New("it has several keys beside trusted certificates or an Ed25519 key; copy one key to a store of its own with: " +
			convert + " -srcalias " + cmp.Or(s.Alias, "ALIAS"))
	case says(err, "shrouded key bag"), says(err, "unmarshaling decrypted private key"):
		return errors.New("its key has a password other than the store's, which keytool does not support either; " +
			"have the program that wrote it use one password for both")
	}
	return fmt.Errorf("it cannot be read as PKCS12: %w", err)
}

// says tells the library's errors apart, most of which have no type.
func says(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

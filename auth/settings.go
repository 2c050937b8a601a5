package auth

import "time"

// Settings say which credentials are valid. With the zero value, none are.
type Settings struct {
	// At most one of JWT and Introspection may be set.
	JWT           JWT
	Introspection Introspection
	// Claims applies to the tokens of either.
	Claims ClaimMapping
	Users  []User
}

// JWT says which bearer tokens are valid. At most one of Secret, PublicKey and
// JWKSURL may be set. With none, but an Issuer, the keys are found by
// discovery. A token must have an expiry.
type JWT struct {
	// Secret is a key of at least 32 bytes for HMAC.
	Secret string
	// PublicKey is an RSA, ECDSA or Ed25519 key, or a certificate, in PEM.
	PublicKey string
	// JWKSURL is where the issuer publishes its keys.
	JWKSURL string
	// Issuer, if set, must equal the token's.
	Issuer string
	// Audiences, if set, must include one of the token's.
	Audiences []string
	// Algorithms narrows the algorithms accepted, which are otherwise all that
	// fit the kind of key.
	Algorithms []string
	// ClaimHeaders maps a claim to the request header that takes it to
	// backends; see [Identity.SetHeaders]. It also applies with Introspection.
	ClaimHeaders map[string]string
}

// Introspection says where to ask whether a bearer token is valid (RFC 7662).
type Introspection struct {
	URL string
	// ClientID and ClientSecret are this server's own credentials at the issuer.
	ClientID, ClientSecret string
	// CacheTTL is how long an active token is accepted without asking again, and so
	// how long a revoked one may still work. Zero asks for every request.
	CacheTTL time.Duration
}

// A User is an account for basic authentication.
type User struct {
	Name string
	// Password is plain text, or a hash written {bcrypt}$2a$...
	Password string
	Scopes   []string
	Roles    []string
}

// A SettingError says which setting is wrong.
type SettingError struct {
	// Field is a field of Settings, such as "JWT.Secret" or "Users[2]".
	Field string
	Err   error
}

func (e *SettingError) Error() string { return "auth: " + e.Field + ": " + e.Err.Error() }

func (e *SettingError) Unwrap() error { return e.Err }

func settingError(field string, err error) error { return &SettingError{Field: field, Err: err} }

package bus_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/internal/test/testkit"
)

// serveNATS starts a server with logins that package server does not offer.
func serveNATS(t *testing.T, o *natsserver.Options) string {
	o.Host, o.Port, o.NoSigs = "127.0.0.1", natsserver.RANDOM_PORT, true
	return startNATS(t, o).ClientURL()
}

func startNATS(t *testing.T, o *natsserver.Options) *natsserver.Server {
	srv, err := natsserver.NewServer(o)
	must(t, err)
	srv.Start()
	t.Cleanup(func() {
		srv.Shutdown()
		srv.WaitForShutdown()
	})
	if !srv.ReadyForConnections(testkit.MaxWait) {
		t.Fatal("the server is not ready")
	}
	return srv
}

// expectLogin wants a bus that works or, if refusal is set, none at all.
func expectLogin(t *testing.T, s bus.Settings, refusal, secret string) {
	t.Helper()
	b, err := bus.Connect(s, bus.Options{})
	if err == nil {
		defer b.Close()
		if refusal != "" {
			t.Errorf("Connect succeeded, want %q", refusal)
			return
		}
		err = b.Refresh(t.Context(), "")
	}
	if err != nil && (refusal == "" || !strings.Contains(err.Error(), refusal) || strings.Contains(err.Error(), secret)) {
		t.Errorf("got %v, want %q", err, refusal)
	}
}

func TestTokenLogin(t *testing.T) {
	t.Parallel()
	url := serveNATS(t, &natsserver.Options{Authorization: "s3cret"})
	for token, refusal := range map[string]string{"s3cret": "", "s3cret-typo": "authorization violation", "": "authorization violation"} {
		expectLogin(t, bus.Settings{URLs: []string{url}, Token: token}, refusal, "s3cret")
		expectLogin(t, bus.Settings{URLs: []string{strings.Replace(url, "://", "://"+token+"@", 1)}}, refusal, "s3cret")
	}
}

func TestCredentialsFileLogin(t *testing.T) {
	t.Parallel()
	newKey := func(kind nkeys.PrefixByte) (nkeys.KeyPair, string) {
		pair, err := nkeys.CreatePair(kind)
		must(t, err)
		public, err := pair.PublicKey()
		must(t, err)
		return pair, public
	}
	operator, operatorID := newKey(nkeys.PrefixByteOperator)
	account, accountID := newKey(nkeys.PrefixByteAccount)
	unknown, _ := newKey(nkeys.PrefixByteAccount)
	user, userID := newKey(nkeys.PrefixByteUser)
	seed, err := user.Seed()
	must(t, err)
	creds := func(issuer nkeys.KeyPair, expires int64) string {
		claims := jwt.NewUserClaims(userID)
		claims.Expires = expires
		token, err := claims.Encode(issuer)
		must(t, err)
		text, err := jwt.FormatUserConfig(token, seed)
		must(t, err)
		return string(text)
	}
	accountJWT, err := jwt.NewAccountClaims(accountID).Encode(operator)
	must(t, err)
	accounts := new(natsserver.MemAccResolver)
	must(t, accounts.Store(accountID, accountJWT))
	url := serveNATS(t, &natsserver.Options{TrustedKeys: []string{operatorID}, AccountResolver: accounts})

	good := creds(account, 0)
	withoutSeed, _, _ := strings.Cut(good, "*")
	const malformed = "is not a .creds file"
	for text, refusal := range map[string]string{
		good: "", "\ufeff" + strings.ReplaceAll(good, "\n", "\r\n"): "",
		creds(unknown, 0): "authorization violation", creds(account, 1): "authorization violation",
		string(seed): malformed, withoutSeed: malformed, "": malformed,
	} {
		file := filepath.Join(t.TempDir(), "bus.creds")
		must(t, os.WriteFile(file, []byte(text), 0o600))
		expectLogin(t, bus.Settings{URLs: []string{url}, CredentialsFile: file}, refusal, string(seed))
	}
	expectLogin(t, bus.Settings{URLs: []string{url}, CredentialsFile: filepath.Join(t.TempDir(), "absent")}, "absent", string(seed))
}

func TestAForbiddenSubjectIsAnError(t *testing.T) {
	t.Parallel()
	url := serveNATS(t, &natsserver.Options{Users: []*natsserver.User{{
		Username: "bus", Password: "s3cret",
		Permissions: &natsserver.Permissions{Publish: &natsserver.SubjectPermission{Allow: []string{bus.DefaultSubject}}},
	}}})
	b := connect(t, strings.Replace(url, "://", "://bus:s3cret@", 1), "shop:1", bus.Options{})
	for range 2 {
		if err := bus.NewTopic[int](b, "PriceChanged").Publish(t.Context(), "", 1); !errors.Is(err, nats.ErrPermissionViolation) {
			t.Errorf("Publish = %v", err)
		}
	}
	must(t, b.Refresh(t.Context(), ""))
}

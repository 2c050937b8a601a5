package oauth2client_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/virga/virga/auth"
	"github.com/virga/virga/auth/oauth2client"
	"github.com/virga/virga/client"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/tokenkeys"
	"github.com/virga/virga/internal/test/mockissuer"
	"github.com/virga/virga/resilience"
	"github.com/virga/virga/service"
)

const (
	registration = "spring.security.oauth2.client.registration.ledger."
	provider     = "spring.security.oauth2.client.provider.ledger."
	ledgerKeys   = "virga.client.services.ledger.oauth2."
	feignKeys    = "spring.cloud.openfeign.oauth2."
)

// A rig is a service that can call ledger and stock by name, and partner at a fixed
// URL. Each of them answers with the subject and the scope of the token that it gets.
type rig struct {
	*service.Service
	t      *testing.T
	issuer *mockissuer.Issuer
	url    string
	log    *strings.Builder
}

func showToken(w http.ResponseWriter, r *http.Request) {
	if to := r.URL.Query().Get("redirect"); to != "" {
		http.Redirect(w, r, to, http.StatusFound)
		return
	}
	token, claims := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), jwt.MapClaims{}
	if _, _, err := jwt.NewParser().ParseUnverified(token, claims); err == nil {
		token = fmt.Sprint(claims["sub"], ":", claims["scope"])
	}
	fmt.Fprint(w, token)
}

func newRig(t *testing.T, keys ...string) (*rig, error) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(showToken))
	t.Cleanup(server.Close)
	r := &rig{t: t, issuer: mockissuer.New(t), url: server.URL, log: new(strings.Builder)}
	app := service.App{Name: "orders", Modules: []service.Module{oauth2client.Module()}, Defaults: map[string]string{
		"server.port": "0", "logging.level.root": "debug",
		"ledger.ribbon.listOfServers": r.url, "stock.ribbon.listOfServers": r.url, "feign.client.config.partner.url": r.url,
		registration + "authorization-grant-type": "client_credentials", registration + "scope": "read,write",
		registration + "client-id": mockissuer.ClientID, registration + "client-secret": mockissuer.ClientSecret,
		provider + "issuer-uri": r.issuer.URL,
		"spring.security.oauth2.client.registration.unused.client-secret": "${NOT_GIVEN_TO_THIS_SERVICE}",
	}}
	var args []string
	for _, key := range keys {
		args = append(args, "--"+key)
	}
	var err error
	r.Service, err = app.New(t.Context(), service.WithArgs(args...), service.WithLogOutput(r.log), service.WithCircuitPrefix(r.url))
	if err == nil {
		t.Cleanup(r.Close)
	}
	return r, err
}

func mustRig(t *testing.T, keys ...string) *rig {
	t.Helper()
	r, err := newRig(t, keys...)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) typed(ctx context.Context, to, redirect string, opts ...client.Option) string {
	api := client.NewAPI(r.Client(), to, to, opts...)
	text, err := client.NewMethod[string, string](api, "Get", "GET /", func(req *client.Request, redirect string) {
		req.Query("redirect", redirect)
	}).Call(ctx, redirect)
	if err != nil {
		return err.Error()
	}
	return text
}

func (r *rig) raw(ctx context.Context, to string, header http.Header) string {
	req := &http.Request{URL: &url.URL{Scheme: "http", Host: to, Path: "/"}, Header: header}
	return r.read(r.Client().RoundTrip(req.WithContext(ctx)))
}

func (r *rig) read(resp *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

// asAnn returns the context of a request whose token has been verified.
func (r *rig) asAnn() context.Context {
	v, err := auth.New(auth.Settings{JWT: auth.JWT{Issuer: r.issuer.URL}})
	if err != nil {
		r.t.Fatal(err)
	}
	id, err := v.Verify(r.t.Context(), []string{"Bearer " + r.issuer.JWT(mockissuer.Claims{"scope": "buy"})})
	if err != nil {
		r.t.Fatal(err)
	}
	return auth.WithCaller(r.t.Context(), id)
}

func TestATokenGoesOnlyToTheServicesNamedForIt(t *testing.T) {
	t.Parallel()
	const own, ann = "orders:read write", "ann:buy"
	// The tokens of a typed and a raw call to ledger, to stock and to partner.
	for keys, want := range map[string][6]string{
		"":                                 {},
		ledgerKeys + "relay=true":          {ann, ann},
		ledgerKeys + "registration=ledger": {own, own},
		"virga.client.services.led-ger.oauth2.relay=true":                                                      {},
		ledgerKeys + "registration=ledger " + registration + "client-authentication-method=client_secret_post": {own, own},
		"virga.client.services.PARTNER.oauth2.registration=ledger":                                             {4: own, 5: own},
		feignKeys + "enabled=true":                                                                            {own},
		feignKeys + "client-registration-id=ledger":                                                           {},
		feignKeys + "enabled=true " + feignKeys + "clientRegistrationId=ledger":                               {0: own, 2: own},
		feignKeys + "enabled=true " + feignKeys + "clientRegistrationId=ledger " + ledgerKeys + "relay=false": {2: own},
	} {
		r := mustRig(t, strings.Fields(keys)...)
		var got [6]string
		ctx := r.asAnn()
		for i, to := range []string{"ledger", "stock", "partner"} {
			got[2*i], got[2*i+1] = r.typed(ctx, to, ""), r.raw(ctx, to, nil)
		}
		if got != want || r.issuer.Grants.Load() > 1 {
			t.Errorf("%s: got %q after %d grants, want %q", keys, got, r.issuer.Grants.Load(), want)
		}
	}
}

func TestOnlyAVariableNamesAServiceWithoutItsDashes(t *testing.T) {
	const key, on = "virga.client.services.", ".oauth2.relay=true"
	for _, c := range []struct {
		file, variable string
		with, without  bool
	}{
		{"", "VIRGA_CLIENT_SERVICES_USERSERVICE_OAUTH2_RELAY=true", true, true},
		{key + "user-service" + on, "A=b", true, false},
		{key + "[user-service].oauth2.relay=false\n" + key + "[userservice]" + on, "A=b", false, true},
		{"", key + "user-service" + on, true, false},
	} {
		s, err := configcenter.Parse("a.properties", c.file, c.variable)
		if err != nil {
			t.Fatal(err)
		}
		grants := tokenkeys.Outgoing(springkeys.NewReader(s)).Services
		with, _ := grants.For("user-service")
		without, _ := grants.For("userservice")
		if with.Relay != c.with || without.Relay != c.without {
			t.Errorf("%+v: got %v and %v", c, with.Relay, without.Relay)
		}
	}
}

func TestATypedDownloadGetsOpenFeignsToken(t *testing.T) {
	t.Parallel()
	r := mustRig(t, feignKeys+"enabled=true")
	download := client.NewMethod[struct{}, io.ReadCloser](client.NewAPI(r.Client(), "Ledger", "ledger"), "Export", "GET /", nil)
	body, err := download.Call(t.Context(), struct{}{})
	if got := r.read(&http.Response{Body: body}, err); got != "orders:read write" {
		t.Error(got)
	}
}

func TestAFixedURLNeedsItsOwnKey(t *testing.T) {
	t.Parallel()
	partner := httptest.NewServer(http.HandlerFunc(showToken))
	defer partner.Close()
	feign := []string{feignKeys + "enabled=true", feignKeys + "client-registration-id=ledger"}
	key := "virga.client.services.[" + partner.Listener.Addr().String() + "].oauth2.registration"

	r := mustRig(t, feign...)
	if got := r.typed(t.Context(), partner.URL, "") + r.typed(t.Context(), partner.URL, ""); got != "" || strings.Count(r.log.String(), key) != 1 {
		t.Errorf("got %q, and logged %s", got, r.log)
	}
	if got := mustRig(t, append(feign, key+"=ledger")...).typed(t.Context(), partner.URL, ""); got != "orders:read write" {
		t.Errorf("with the key: %q", got)
	}
}

func TestATokenStaysWithItsService(t *testing.T) {
	t.Parallel()
	elsewhere := httptest.NewServer(http.HandlerFunc(showToken))
	defer elsewhere.Close()
	r := mustRig(t, ledgerKeys+"relay=true", "feign.client.config.ledger.follow-redirects=true")
	ctx := r.asAnn()
	forwarded := httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)
	follow := func(from, to string) string {
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+from+"/?redirect="+to, nil)
		return r.read((&http.Client{Transport: r.Client()}).Do(req))
	}
	for what, c := range map[string][2]string{
		"an http.Client's redirect":      {follow("ledger", "/other"), "ann:buy"},
		"one from another service":       {follow("stock", "http://ledger/"), ""},
		"one more after that":            {follow("stock", url.QueryEscape("http://ledger/?redirect=/other")), ""},
		"a redirect on the instance":     {r.typed(ctx, "ledger", "/other"), "ann:buy"},
		"a redirect to another host":     {r.typed(ctx, "ledger", elsewhere.URL), ""},
		"a client with a URL of its own": {r.typed(ctx, "ledger", "", client.WithURL(elsewhere.URL)), ""},
		"a forwarded request":            {r.read(r.Client().Forward(forwarded, client.Route{Service: "ledger"})), ""},
		"a call with its own header":     {r.raw(ctx, "ledger", http.Header{"Authorization": {"mine"}}), "mine"},
		"a call without a caller":        {r.typed(t.Context(), "ledger", ""), ""},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: got %q, want %q", what, c[0], c[1])
		}
	}
}

func TestARefusedSecretIsNotShownAndOpensNoCircuit(t *testing.T) {
	t.Parallel()
	r := mustRig(t, ledgerKeys+"registration=ledger", registration+"client-secret=hunter2")
	for range 50 {
		got := r.typed(t.Context(), "ledger", "") + r.raw(t.Context(), "ledger", nil)
		if strings.Count(got, "getting a token: registration ledger: the issuer answered 401 invalid_client") != 2 ||
			strings.Contains(got, "hunter2") || strings.Contains(got, resilience.ErrOpen.Error()) {
			t.Fatal(got)
		}
	}
	r.Close()
	if log := r.log.String(); strings.Contains(log, "hunter2") || strings.Count(log, "cannot get a token") != 1 {
		t.Error(log)
	}
}

func TestWrongKeysStopTheStart(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]string{
		ledgerKeys + "relay=true":                                     "either the caller's token or a registration's",
		ledgerKeys + "registration=missing":                           "registration.missing.authorization-grant-type must be client_credentials",
		registration + "client-id=":                                   "needs a client id",
		registration + "provider=other":                               "provider.other.token-uri or issuer-uri",
		registration + "client-authentication-method=private_key_jwt": "client_secret_basic",
		provider + "token-uri=/token":                                 "token-uri: want a URL",
	} {
		keys := []string{key}
		if !strings.HasPrefix(key, ledgerKeys+"registration") {
			keys = append(keys, ledgerKeys+"registration=ledger")
		}
		if _, err := newRig(t, keys...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", key, err, want)
		}
	}
}

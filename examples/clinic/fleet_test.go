package clinic

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/examples/clinic/api"
	"github.com/virga/virga/examples/clinic/devtoken"
	"github.com/virga/virga/examples/clinic/owners"
	"github.com/virga/virga/examples/clinic/visits"
	"github.com/virga/virga/service/servicetest"
)

// A clinic is both services and the gateway, configured by config-repo.
type clinic struct {
	t                       *testing.T
	keys                    string
	owners, visits, gateway *servicetest.Instance
	fleet                   *servicetest.Fleet
}

// onEachDatabase runs test against a new clinic on SQLite, and one on PostgreSQL.
func onEachDatabase(t *testing.T, test func(*testing.T, *clinic)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) {
		test(t, start(t, "jdbc:sqlite:"+filepath.Join(t.TempDir(), "clinic.db")))
	})
	t.Run("PostgreSQL", func(t *testing.T) { test(t, start(t, startPostgres(t))) })
}

func start(t *testing.T, database string) *clinic {
	c := &clinic{t: t, keys: t.TempDir(), fleet: servicetest.New(t, servicetest.WithConfigDir("config-repo"))}
	c.token("anyone") // which makes the key
	if err := c.fleet.Configure(servicetest.All, "clinic.public-key="+filepath.Join(c.keys, "public.pem")); err != nil {
		t.Fatal(err)
	}
	c.owners = c.fleet.Start(owners.App(), "spring.datasource.url="+database)
	c.visits = c.fleet.Start(visits.App(), "spring.datasource.url="+database)
	c.gateway = c.fleet.Gateway()
	return c
}

func (c *clinic) token(user string, roles ...string) string {
	token, err := devtoken.Sign(c.keys, user, roles...)
	if err != nil {
		c.t.Fatal(err)
	}
	return token
}

// as returns clients that call through the gateway with a token, unless it is empty.
func (c *clinic) as(token string) (api.Owners, api.Visits) {
	gateway := client.WithURL(c.gateway.URL())
	login := client.WithInterceptors(func(r *http.Request) error {
		if token != "" {
			r.Header.Set("Authorization", "Bearer "+token)
		}
		return nil
	})
	return api.NewOwnersClient(c.fleet.Client(), api.OwnersFallback{}, gateway, login),
		api.NewVisitsClient(c.fleet.Client(), api.VisitsFallback{}, gateway, login)
}

package dashboard_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/platform/dashboard"
	"github.com/virga/virga/internal/spring/springkeys"
)

func readDashboard(t *testing.T, yaml string) (dashboard.Settings, *springkeys.Reader) {
	snapshot, err := configcenter.Parse("application.yml", yaml)
	if err != nil {
		t.Fatal(err)
	}
	r := springkeys.NewReader(snapshot)
	return dashboard.ReadSettings(r), r
}

func TestDashboardReadsItsKeys(t *testing.T) {
	got, r := readDashboard(t, `
virga.dashboard:
  {interval: 2s, timeout: 500, linger: 1m, rate: 100, ignored-services: "redis, db", instances.password: one,
   services.shop-business: {username: ops, password: two}}
`)
	want := dashboard.Settings{
		Interval: 2 * time.Second, Timeout: 500 * time.Millisecond, Linger: time.Minute, Rate: 100, Ignored: []string{"redis", "db"},
		Login: dashboard.Login{Password: "one"}, Logins: map[string]dashboard.Login{"shop-business": {Username: "ops", Password: "two"}},
	}
	if !reflect.DeepEqual(got, want) || r.Err() != nil || len(r.Unread()) != 0 {
		t.Errorf("got %+v, %v, with %v unread", got, r.Err(), r.Unread())
	}
}

func TestDashboardRefusesBadKeys(t *testing.T) {
	for _, line := range []string{"virga.dashboard.interval: 1", "virga.dashboard.rate: 0", "virga.dashboard.instances.username: ops"} {
		key, _, _ := strings.Cut(line, ":")
		if _, r := readDashboard(t, line); r.Err() == nil || !strings.Contains(r.Err().Error(), "application.yml:1") || !strings.Contains(r.Err().Error(), key) {
			t.Errorf("%s: got %v", line, r.Err())
		}
	}
}

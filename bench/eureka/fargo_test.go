package eureka_test

import (
	"net/http/httptest"
	"testing"

	"github.com/hudl/fargo"
	"github.com/op/go-logging"

	"github.com/virga/virga/access"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/eureka"
	"github.com/virga/virga/registry/eureka/server"
)

// fargo is a third party's Eureka client, written against Netflix's server.
func TestFargo(t *testing.T) {
	logging.SetLevel(logging.CRITICAL, "fargo")
	for _, format := range []string{"JSON", "XML"} {
		t.Run(format, func(t *testing.T) {
			handler, err := server.New(server.Settings{}, server.Options{Access: access.Policy{Username: "ops", Password: "secret"}})
			must(t, err)
			web := httptest.NewServer(handler)
			defer web.Close()
			defer handler.Close()
			url := "http://ops:secret@" + web.Listener.Addr().String() + "/eureka/v2"
			theirs := fargo.NewConn(url)
			theirs.UseJson = format == "JSON"
			ours, err := eureka.New(eureka.Settings{URLs: []string{url}}, eureka.Options{})
			must(t, err)
			defer ours.Close()

			var version registry.Version
			see := func(status ...registry.Status) (got []registry.Instance) {
				t.Helper()
				for {
					got, version, err = ours.Watch(t.Context(), "ledger", version)
					must(t, err)
					if len(got) == len(status) && (len(got) == 0 || got[0].Status == status[0]) {
						return got
					}
				}
			}

			inst := &fargo.Instance{
				HostName: "localhost", IPAddr: "127.0.0.1", Port: 8081, PortEnabled: true, App: "LEDGER", VipAddress: "ledger",
				Status: fargo.UP, DataCenterInfo: fargo.DataCenterInfo{Name: fargo.MyOwn},
			}
			inst.SetMetadataString("zone", "north")
			must(t, theirs.RegisterInstance(inst))
			must(t, theirs.HeartBeatInstance(inst))
			if inst.LeaseInfo.DurationInSecs != 90 || inst.LeaseInfo.RegistrationTimestamp == 0 {
				t.Errorf("read back the lease %+v", inst.LeaseInfo)
			}
			if got := see(registry.Up)[0]; got.URL() != "http://localhost:8081" || got.Zone != "north" {
				t.Errorf("virga sees %+v", got)
			}

			must(t, ours.Register(t.Context(), registry.Instance{
				ID: "stock:1", Service: "stock", Host: "127.0.0.1", Port: 8443, Secure: true,
				Metadata: map[string]string{"team": "<a & b>", "prometheus.io/scrape": "true"},
			}))
			must(t, ours.Register(t.Context(), registry.Instance{ID: "bare", Service: "bare", Host: "127.0.0.1", Port: 8082}))
			apps, err := theirs.GetApps()
			must(t, err)
			if len(apps) != 3 {
				t.Fatalf("fargo lists %v", apps)
			}
			stock := apps["STOCK"].Instances[0]
			if team, _ := stock.Metadata.GetString("team"); team != "<a & b>" || stock.SecurePort != 8443 || !stock.SecurePortEnabled {
				t.Errorf("fargo sees %+v with team %q", stock, team)
			}
			if found, err := theirs.GetInstancesByVIPAddress("ledger", false, fargo.ThatAreUp); err != nil || len(found) != 1 {
				t.Errorf("by virtual address: %v, %v", found, err)
			}

			must(t, theirs.AddMetadataString(inst, "release", "blue"))
			must(t, theirs.UpdateInstanceStatus(inst, fargo.OUTOFSERVICE))
			if got := see(registry.OutOfService)[0]; got.Metadata["release"] != "blue" {
				t.Errorf("virga sees %+v", got)
			}
			app, err := theirs.GetApp("LEDGER")
			must(t, err)
			if got := app.Instances[0].Status; got != fargo.OUTOFSERVICE {
				t.Errorf("fargo sees the status %s", got)
			}

			must(t, theirs.DeregisterInstance(inst))
			see()
			if theirs.HeartBeatInstance(inst) == nil {
				t.Error("a heartbeat succeeded after deregistration")
			}
		})
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package servers

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
)

// startJavaService starts the service "admin", which is a client of the registry.
func startJavaService(t *testing.T, g spring.Generation, server string, keys ...string) *spring.App {
	t.Helper()
	return g.Start(t, "admin", append(eurekaClient(server, "spring.application.name=admin", "eureka.instance.instance-id=java",
		"spring.boot.admin.context-path=/admin"), keys...)...)
}

// javaSees waits until the Java service's cache has just these instances of a service.
func javaSees(t *testing.T, java *spring.App, name string, ids ...string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint("Java to see ", name, ids), func() bool {
		return slices.Equal(decode[[]string](t, get(t, java.URL+"/cached/"+name)), ids)
	})
}

// goSees is javaSees for a Go service, and by address.
func goSees(t *testing.T, svc instance, name string, urls ...string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint("Go to see ", name, urls), func() bool {
		instances, _ := svc.Discovery().Instances(t.Context(), name) // an error means none
		var got []string
		for _, inst := range instances {
			if inst.Status == registry.Up {
				got = append(got, inst.URL())
			}
		}
		return slices.Equal(got, urls)
	})
}

// register registers an instance of "aws" as a service on another platform would.
func register(t *testing.T, server, id, dataCenter string) {
	t.Helper()
	r := send(t, http.MethodPost, server+"/eureka/apps/AWS", fmt.Sprintf(`{"instance":{"instanceId":%q,"app":"AWS","vipAddress":"aws",`+
		`"hostName":"127.0.0.1","ipAddr":"127.0.0.1","status":"UP","port":{"$":1,"@enabled":"true"},"dataCenterInfo":%s}}`, id, dataCenter))
	if r.status != http.StatusNoContent {
		t.Fatalf("registering %s: %+v", id, r)
	}
}

const (
	amazon = `{"@class":"com.netflix.appinfo.AmazonInfo","name":"Amazon","metadata":{"instance-id":"i-1","availability-zone":"us-east-1a","ami-id":"a"}}`
	myOwn  = `{"@class":"com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo","name":"MyOwn"}`
)

func TestJavaClientOnOurRegistry(t *testing.T) {
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		server := launch(t, servers.Registry()).URL()
		java := startJavaService(t, g, server, "spring.boot.admin.discovery.enabled=false")
		shop := launch(t, idle("shop"), eurekaClient(server, "eureka.instance.instance-id=go")...)
		javaSees(t, java, "shop", "go")
		goSees(t, shop, "admin", java.URL)

		// One instance that Java cannot decode fails each fetch for as long as it is in the delta.
		register(t, server, "stays", myOwn)
		for id, dataCenter := range map[string]string{"full": amazon, "empty": `{"name":"Amazon","metadata":{}}`, "none": `{"name":"Amazon"}`} {
			register(t, server, id, dataCenter)
			javaSees(t, java, "aws", id, "stays")
			send(t, http.MethodDelete, server+"/eureka/apps/AWS/"+id, "")
			javaSees(t, java, "aws", "stays")
		}

		send(t, http.MethodPut, server+"/eureka/apps/ADMIN/java/status?value=OUT_OF_SERVICE", "")
		javaSees(t, java, "admin")
		goSees(t, shop, "admin")
		send(t, http.MethodDelete, server+"/eureka/apps/ADMIN/java/status?value=UP", "")
		goSees(t, shop, "admin", java.URL)

		shop.stop()
		javaSees(t, java, "shop")
		if strings.Contains(java.Log.String(), "was unable to refresh its cache") {
			t.Error("a fetch has failed")
		}
	})
}

// Each service uses the other kind's server, and replication joins the two.
func TestMixedPeers(t *testing.T) {
	spring.Each(t, func(t *testing.T, g spring.Generation) {
		port := testkit.FreePort(t)
		ours := fmt.Sprint("http://127.0.0.1:", port)
		// Spring takes any peer with its own host name for itself.
		theirs := g.Start(t, "eurekaserver", "eureka.client.service-url.defaultZone="+ours+"/eureka/", "eureka.instance.hostname=localhost",
			"eureka.client.register-with-eureka=false", "eureka.client.fetch-registry=false",
			"eureka.server.use-read-only-response-cache=false", "eureka.server.wait-time-in-ms-when-sync-empty=0")
		testkit.Eventually(t, "Spring's registry to open", func() bool { return get(t, theirs.URL+"/eureka/apps").status == http.StatusOK })

		shop := launch(t, idle("shop"), eurekaClient(theirs.URL, "eureka.instance.instance-id=go")...)
		goSees(t, shop, "shop", shop.URL())

		launch(t, servers.Registry(), eurekaClient(theirs.URL, fmt.Sprint("server.port=", port), "eureka.client.register-with-eureka=false")...)
		java := startJavaService(t, g, ours, "spring.boot.admin.discovery.enabled=false")
		javaSees(t, java, "shop", "go")
		goSees(t, shop, "admin", java.URL)

		for _, server := range []string{ours, theirs.URL} {
			register(t, server, "i-1", amazon)
			javaSees(t, java, "aws", "i-1")
			goSees(t, shop, "aws", "http://127.0.0.1:1")
			send(t, http.MethodDelete, server+"/eureka/apps/AWS/i-1", "")
			javaSees(t, java, "aws")
			goSees(t, shop, "aws")
		}

		stock := launch(t, idle("stock"), eurekaClient(theirs.URL, "eureka.instance.instance-id=go")...)
		javaSees(t, java, "stock", "go")
		stock.stop()
		javaSees(t, java, "stock")
		java.Stop(syscall.SIGTERM)
		goSees(t, shop, "admin")
		shop.stop()
	})
}

package loadbalancer

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
)

// compareTLS has each caller call the other with each bundle. Both need a client
// certificate.
func (w twins) compareTLS(t *testing.T) {
	for bundle, accepted := range map[string]bool{"stores": true, "files": true, "stranger": false, "issuer": false, "anonymous": false} {
		query := url.Values{"url": {w.virga + "/actuator/health"}, "bundle": {bundle}}
		status, body := testkit.Answer(w.driver.Get(w.java + "/fetch?" + query.Encode()))
		if status != http.StatusOK || (body != "failed") != accepted {
			t.Errorf("Java calling with %s: %d %s", bundle, status, body)
		}

		caller := w.fleet.Start(callerApp(), append(w.keys, "spring.cloud.openfeign.client.config.java.url="+w.java, "spring.http.clients.ssl.bundle="+bundle)...)
		_, err := call{Service: "java", Path: "ping"}.make(t.Context(), caller.Service().Client())
		if (err == nil) != accepted {
			t.Errorf("calling Java with %s: %v", bundle, err)
		}
	}
}

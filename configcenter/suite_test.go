package configcenter_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/sourcetest"
)

func TestTheServersClientPassesTheSourceSuite(t *testing.T) {
	s := startServer(t, files{})
	sourcetest.Run(t, sourcetest.Harness{
		Open: func(t *testing.T, req configcenter.Request) configcenter.Source {
			source, err := configcenter.ServerSource(configcenter.Options{
				Name: req.Name, Transport: &http.Transport{DisableKeepAlives: true},
				Args: []string{"--spring.cloud.config.uri=" + s.url, "--spring.profiles.active=" + strings.Join(req.Profiles, ",")},
			})
			must(t, err)
			return source
		},
		Put: func(t *testing.T, application, profile string, values map[string]string) {
			var lines []string
			for key, value := range values {
				lines = append(lines, key+"="+value)
			}
			write(t, s.dir, files{strings.TrimSuffix(application+"-"+profile, "-") + ".properties": strings.Join(lines, "\n")})
		},
		Stop: func(*testing.T) { s.failures.Store(outage) },
	})
}

package consulkv_test

import (
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/consulkv"
	"github.com/virga/virga/configcenter/sourcetest"
	"github.com/virga/virga/internal/test/consultest"
)

func TestSourceSuite(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	sourcetest.Run(t, sourcetest.Harness{
		Open: func(t *testing.T, _ configcenter.Request) configcenter.Source {
			return open(t, consulkv.Settings{Agent: agent.Connection})
		},
		Put: func(t *testing.T, application, profile string, values map[string]string) {
			folder := "config/" + strings.TrimSuffix(application+","+profile, ",") + "/"
			_, err := agent.API.KV().DeleteTree(folder, nil)
			must(t, err)
			for key, value := range values {
				put(t, agent, folder+strings.ReplaceAll(key, ".", "/"), value)
			}
		},
		Stop: func(*testing.T) { agent.Kill() },
	})
}

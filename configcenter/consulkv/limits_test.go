package consulkv_test

import (
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/consulkv"
	"github.com/virga/virga/internal/test/consultest"
)

func TestLimitsCoverAllContextsTogether(t *testing.T) {
	agent := consultest.Start(t, consultest.Options{})
	half := "a[]=" + strings.Repeat(",", 300_000)
	put(t, agent, "config/shop/data", half)
	put(t, agent, "config/application/data", half)
	source := open(t, consulkv.Settings{Agent: agent.Connection, Format: consulkv.Properties})
	_, err := source.Fetch(t.Context(), configcenter.Request{Name: "shop", Profiles: []string{"default"}})
	if want := "consul:config/application/data:1: the configuration has more than the limit"; err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

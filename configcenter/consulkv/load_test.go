package consulkv_test

import (
	"strings"
	"testing"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/consulkv"
	"github.com/virga/virga/internal/test/consultest"
	"github.com/virga/virga/internal/test/testkit"
)

func load(t *testing.T, s consulkv.Settings) (*configcenter.Config, error) {
	source := open(t, s)
	config, err := configcenter.Load(t.Context(), configcenter.Options{
		Name:    "shop",
		Sources: func(*configcenter.Snapshot) ([]configcenter.Source, error) { return []configcenter.Source{source}, nil },
	})
	if err == nil {
		t.Cleanup(config.Close)
	}
	return config, err
}

func TestLiveValueFollowsConsul(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	put(t, agent, "config/application/pay/fee", "2")
	config, err := load(t, consulkv.Settings{Agent: agent.Connection})
	must(t, err)
	type pay struct{ Fee int }
	live, err := configcenter.Bind(config, "pay", pay{Fee: 1})
	must(t, err)
	await := func(fee int) {
		t.Helper()
		testkit.Eventually(t, "the fee", func() bool {
			status := config.Status()
			return live.Get().Fee == fee && status.Refused == nil && status.Unreachable == nil
		})
	}
	await(2)
	put(t, agent, "config/shop/pay/fee", "3")
	await(3)

	put(t, agent, "config/shop/pay/fee", "banana")
	testkit.Eventually(t, "the refusal", func() bool { return config.Status().Refused != nil })
	if err := config.Status().Refused; live.Get().Fee != 3 || !strings.Contains(err.Error(), "consul:config/shop/: pay.fee") {
		t.Errorf("after a bad value: fee %d, %v", live.Get().Fee, err)
	}
	put(t, agent, "config/shop/pay/fee", "4")
	await(4)

	agent.Restart(t)
	if _, err := config.Refresh(t.Context()); err == nil || live.Get().Fee != 4 {
		t.Errorf("after Consul lost its data: fee %d, %v", live.Get().Fee, err)
	}
	put(t, agent, "config/shop/pay/fee", "5")
	await(5)
	_, err = agent.API.KV().DeleteTree("config/", nil)
	must(t, err)
	await(1)
}

func TestOnlyAnOptionalSourceMayBeDownAtStart(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	agent.Kill()
	if _, err := load(t, consulkv.Settings{Agent: agent.Connection}); err == nil || !strings.Contains(err.Error(), agent.Connection.Address) {
		t.Errorf("a required source gave %v", err)
	}
	config, err := load(t, consulkv.Settings{Agent: agent.Connection, Optional: true})
	must(t, err)
	agent.Restart(t)
	put(t, agent, "config/shop/late", "yes")
	testkit.Eventually(t, "the key", func() bool {
		_, ok := config.Snapshot().Lookup("late")
		return ok
	})
}

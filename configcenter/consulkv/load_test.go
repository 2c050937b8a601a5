package consulkv_test

import (
	"os"
	"path/filepath"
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

func TestRankFollowsTheImports(t *testing.T) {
	t.Parallel()
	agent := consultest.Start(t, consultest.Options{})
	put(t, agent, "config/application,prod/a", "shared-prod", "config/shop/a", "shop", "config/shop/b", "shop", "config/shop/c", "shop", "extra/c", "extra")
	for imports, want := range map[string]string{
		"":                       "shop shop shop",
		"consul:":                "shared-prod local-prod shop",
		"consul:,consul:/extra":  "shared-prod local-prod extra",
		"consul:/extra,consul:/": "shared-prod local-prod shop",
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "application.properties"), []byte("spring.profiles.active=prod\nc=local\nspring.config.import="+imports), 0o600))
		must(t, os.WriteFile(filepath.Join(dir, "application-prod.properties"), []byte("a=local-prod\nb=local-prod"), 0o600))
		source := open(t, consulkv.Settings{Agent: agent.Connection})
		s, err := configcenter.Read(t.Context(), configcenter.Options{
			Name: "shop", Dir: dir, Args: []string{"--all=${a} ${b} ${c}"},
			Sources: func(*configcenter.Snapshot) ([]configcenter.Source, error) { return []configcenter.Source{source}, nil },
		})
		must(t, err)
		if got, _ := s.Lookup("all"); got.Value != want {
			t.Errorf("importing %q gave %q, want %q", imports, got.Value, want)
		}
	}
}

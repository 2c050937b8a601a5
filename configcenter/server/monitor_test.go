package server_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/access"
	"github.com/virga/virga/configcenter/server"
	"github.com/virga/virga/internal/test/gittest"
	"github.com/virga/virga/internal/test/testkit"
)

const (
	github   = "X-GitHub-Event: push"
	shopPush = `{"ref":"refs/heads/main","commits":[{"modified":["shop.yml"]}]}`
)

func TestHooksNameTheServicesAffected(t *testing.T) {
	t.Parallel()
	s, _ := fromGit(t, server.Settings{}, files{"a.yml": "spring.config.import: shared/db.yml"})
	for _, c := range []struct{ header, body, want string }{
		{github, `{"commits":[{"added":["x/a-b-dev.yml"]},{"removed":["c.properties"]}]}`, "c a-b-dev a-b a"},
		{github, "payload=" + url.QueryEscape(shopPush), "shop"},
		{github, `{"commits":[{"modified":["shop.yml","application-dev.yml"]}]}`, "*"},
		{github, `{"commits":[{"modified":["shared/db.yml"]}]}`, "*"},
		{github, `{"commits":[{"modified":["shared/db-dev-eu.yml"]}]}`, "*"},
		{github, `{"commits":[{"modified":["{odd}.yml"]}]}`, "*"},
		{github, `{"forced":true,"commits":[{"modified":["shop.yml"]}]}`, "*"},
		{"X-GitHub-Event: ping", `{"zen":"..."}`, ""},
		{"X-Gitlab-Event: Push Hook", shopPush, "shop"},
		{"X-Gitlab-Event: Push Hook", `{"total_commits_count":21,"commits":[{"modified":["shop.yml"]}]}`, "*"},
		{"X-Git-Oschina-Event: Push Hook", shopPush, "shop"},
		{"X-Gitea-Event: push", `{"commits":[{"added":null}]}`, "*"},
		{"X-Event-Key: repo:push", `{"push":{"changes":[]}}`, "*"},
		{"Accept: */*", "path=shop.yml&path=stock", "shop stock"},
		{"Accept: */*", "path=*", "*"},
		{"Accept: */*", `{"path":"shop.yml"}`, "shop"},
		{"Accept: */*", `{"path":["shop.yml"]}`, "shop"},
	} {
		answer := s.ok("POST", "/monitor", c.body, c.header)
		same(t, c.body, strings.NewReplacer(`"`, "", ",", " ").Replace(answer), "["+c.want+"]")
		same(t, c.body, s.announced(), c.want)
	}
	for body, want := range map[string]int{`{"commits":`: 400, strings.Repeat(" ", 26<<20): 413} {
		if status, _ := s.serve(request("POST", "/monitor", body, github)); status != want {
			t.Errorf("%d, want %d", status, want)
		}
	}
}

func TestUndeclaredForcePushRefreshesWhatItDropped(t *testing.T) {
	t.Parallel()
	s, repo := fromGit(t, server.Settings{}, files{"stock.yml": "v: 1", "cart.yml": "v: 1"})
	before := repo.Commit(files{"stock.yml": "v: 2"})
	repo.Git("reset", "--hard", "HEAD~")
	after := repo.Commit(files{"shop.yml": "v: 1"})
	hook := fmt.Sprintf(`{"before":%q,"after":%q,"commits":[{"added":["shop.yml"]}]}`, before, after)
	same(t, "affected", s.ok("POST", "/monitor", hook, "X-Gitlab-Event: Push Hook"), `["shop","stock"]`)

	must(t, os.Symlink("shop.yml", repo.Dir+"/outlet.yml"))
	repo.Commit(nil)
	same(t, "a link's target", s.ok("POST", "/monitor", shopPush, github), `["*"]`)
}

func mac(secret, text string) []byte {
	h := hmac.New(sha256.New, []byte(secret))
	h.Write([]byte(text))
	return h.Sum(nil)
}

func TestHookSecret(t *testing.T) {
	t.Parallel()
	proofs := func(secret string) []string {
		return []string{
			"X-Hub-Signature-256: sha256=" + hex.EncodeToString(mac(secret, shopPush)),
			"X-Gitea-Signature: " + hex.EncodeToString(mac(secret, shopPush)),
			"X-Gitlab-Token: " + secret,
			"X-Gitee-Token: " + secret,
			"X-Gitee-Token: " + base64.StdEncoding.EncodeToString(mac(secret, "1700000000000\n"+secret)),
		}
	}
	for _, policy := range []access.Policy{{}, {Anonymous: true}, {Password: "pw"}} {
		s := fromFolder(t, server.Settings{WebhookSecret: "s3cret", Access: policy}, nil)
		try := func(body, proof string) string {
			status, _ := s.serve(request("POST", "/monitor", body, github, proof,
				"X-Gitee-Timestamp: 1700000000000", "X-Forwarded-For: 192.0.2.1"))
			return fmt.Sprint(status, " ", s.announced())
		}
		for _, proof := range proofs("s3cret") {
			same(t, proof, try(shopPush, proof), "200 shop")
		}
		for _, proof := range append(proofs("other"), append(proofs(""), "X-Hub-Signature-256: sha256=", "Accept: */*")...) {
			same(t, proof, try(shopPush, proof), "401 ")
		}
		same(t, "altered body", try(shopPush+" ", proofs("s3cret")[0]), "401 ")
		if status, _ := s.serve(request("GET", "/a/x", "", proofs("s3cret")[2], "X-Forwarded-For: 192.0.2.1")); status == 200 && !policy.Anonymous {
			t.Error("the hook secret admits to configuration")
		}
	}
}

func TestSignedForms(t *testing.T) {
	t.Parallel()
	s := fromFolder(t, server.Settings{WebhookSecret: "s3cret"}, nil)
	form := "payload=" + url.QueryEscape(shopPush)
	for _, c := range []struct{ what, body, event, signed, want string }{
		{"GitHub signs the form", form, github, form, "200 shop"},
		{"Gitea signs the payload", form, "X-Gitea-Event: push", shopPush, "200 shop"},
		{"another payload", form + "+", "X-Gitea-Event: push", shopPush, "401 "},
		{"a field that is not signed", form + "&path=stock", "Accept: */*", shopPush, "200 "},
		{"no payload", "path=stock", "Accept: */*", "", "401 "},
	} {
		status, _ := s.serve(request("POST", "/monitor", c.body, c.event, "X-Hub-Signature-256: sha256="+hex.EncodeToString(mac("s3cret", c.signed))))
		same(t, c.what, fmt.Sprint(status, " ", s.announced()), c.want)
	}
}

func TestGitLabSigningToken(t *testing.T) {
	t.Parallel()
	const key = "0123456789abcdef0123456789abcdef"
	s := fromFolder(t, server.Settings{
		WebhookSecret: "whsec_" + base64.StdEncoding.EncodeToString([]byte(key)), Access: access.Policy{Password: "pw"},
	}, nil)
	for _, c := range []struct {
		what, key, body string
		age             time.Duration
		want            string
	}{
		{"valid", key, shopPush, time.Minute, "200 shop"},
		{"another key", "other", shopPush, 0, "401 "},
		{"altered body", key, shopPush + " ", 0, "401 "},
		{"old", key, shopPush, time.Hour, "401 "},
		{"from the future", key, shopPush, -time.Hour, "401 "},
	} {
		at := fmt.Sprint(time.Now().Add(-c.age).Unix())
		status, _ := s.serve(request("POST", "/monitor", c.body, "X-Gitlab-Event: Push Hook", "X-Gitlab-Token: an earlier secret",
			"Webhook-Id: 7", "Webhook-Timestamp: "+at,
			"Webhook-Signature: v1,AAAA v1,"+base64.StdEncoding.EncodeToString(mac(c.key, "7."+at+"."+shopPush))))
		same(t, c.what, fmt.Sprint(status, " ", s.announced()), c.want)
	}
}

func TestClientsAfterAHookShareOneFetch(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, files{"shop.yml": "v: 1"})
	host, uri := repo.Serve()
	s := start(t, server.Settings{Git: remote(uri)})
	s.get("/shop/x")

	repo.Commit(files{"shop.yml": "v: 2"})
	s.ok("POST", "/monitor", shopPush, github)
	var wg sync.WaitGroup
	for range 500 {
		wg.Go(func() {
			_, body := s.serve(request("GET", "/shop-x.properties", ""))
			same(t, "answer", body, "v: 2")
		})
	}
	wg.Wait()
	if n := host.Fetches.Load() - 1; n != 1 {
		t.Errorf("%d fetches", n)
	}
}

func TestHookDuringAnOutageIsAnnouncedAgain(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t, files{"shop.yml": "v: 1"})
	host, uri := repo.Serve()
	s := start(t, server.Settings{Git: remote(uri)})
	s.get("/shop/x")

	repo.Commit(files{"shop.yml": "v: 2"})
	host.Down.Store(true)
	status, _ := s.serve(request("POST", "/monitor", shopPush, github))
	same(t, "hook", fmt.Sprint(status, " ", s.announced()), "503 shop")
	host.Down.Store(false)
	testkit.Eventually(t, "the second announcement", func() bool { return s.announced() == "*" })
	same(t, "answer", s.get("/shop-x.properties"), "v: 2")
}

func TestHookWhileALocalRepositoryIsAwayIsAnnouncedAgain(t *testing.T) {
	t.Parallel()
	s, repo := fromGit(t, server.Settings{}, files{"shop.yml": "v: 1"})
	s.get("/shop/x")
	repo.Commit(files{"shop.yml": "v: 2"})
	move := func(from, to string) {
		if err := os.Rename(from, to); err != nil {
			t.Fatal(err)
		}
	}
	away := filepath.Join(t.TempDir(), "away")
	move(repo.Dir, away)
	status, _ := s.serve(request("POST", "/monitor", shopPush, github))
	same(t, "hook", fmt.Sprint(status, " ", s.announced()), "503 shop")
	move(away, repo.Dir)
	testkit.Eventually(t, "the second announcement", func() bool { return s.announced() == "*" })
	same(t, "answer", s.get("/shop-x.properties"), "v: 2")
}

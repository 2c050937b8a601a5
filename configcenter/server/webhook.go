package server

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxHookAge is how far the time in a Standard Webhooks signature may be from now.
const maxHookAge = 5 * time.Minute

// A proof is what the headers of a webhook offer to show that its sender knows
// the secret. It is zero if they offer nothing.
type proof struct {
	signature string // of the payload, in hex
	standard  string // signatures as Standard Webhooks defines them, which GitLab sends
	token     string
}

func proofOf(h http.Header) proof {
	signature := cmp.Or(h.Get("X-Hub-Signature-256"), h.Get("X-Gitea-Signature"), h.Get("X-Gogs-Signature"), h.Get("X-Hub-Signature"))
	return proof{
		signature: strings.TrimPrefix(signature, "sha256="),
		standard:  strings.Join(h.Values("Webhook-Signature"), " "),
		token:     cmp.Or(h.Get("X-Gitlab-Token"), h.Get("X-Gitee-Token")),
	}
}

// signed reports whether the proof depends on the body.
func (p proof) signed() bool { return p.signature != "" || p.standard != "" }

// verify returns the part of body that the proof vouches for.
func (p proof) verify(secret string, h http.Header, body []byte) (_ []byte, ok bool) {
	if validToken(p.token, secret, h) || validSignature(p.signature, secret, body) || validStandard(p.standard, secret, h, body) {
		return body, true
	}
	// GitHub signs a form as it is sent, but Gitea and Gogs sign only this field.
	form, _ := url.ParseQuery(string(body)) // no signature fits what is malformed
	payload := []byte(form.Get("payload"))
	return payload, len(payload) > 0 && validSignature(p.signature, secret, payload)
}

func sign(secret string, message ...[]byte) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	for _, part := range message {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// equal takes a time that depends on neither the content nor the length of want.
func equal(got, want string) bool {
	a, b := sha256.Sum256([]byte(got)), sha256.Sum256([]byte(want))
	return hmac.Equal(a[:], b[:])
}

func validSignature(signature, secret string, body []byte) bool {
	return equal(strings.ToLower(signature), hex.EncodeToString(sign(secret, body)))
}

// validStandard checks signatures of the hook's id, time and body. Their key is
// written as "whsec_" and base64.
func validStandard(signatures, secret string, h http.Header, body []byte) bool {
	timestamp := h.Get("Webhook-Timestamp")
	seconds, timeErr := strconv.ParseInt(timestamp, 10, 64)
	key, keyErr := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if timeErr != nil || keyErr != nil || len(key) == 0 || time.Since(time.Unix(seconds, 0)).Abs() > maxHookAge {
		return false
	}
	want := "v1," + base64.StdEncoding.EncodeToString(sign(string(key), []byte(h.Get("Webhook-Id")+"."+timestamp+"."), body))
	return slices.ContainsFunc(strings.Fields(signatures), func(got string) bool { return equal(got, want) })
}

// validToken accepts the secret itself, or Gitee's signature of its timestamp.
func validToken(token, secret string, h http.Header) bool {
	signed := base64.StdEncoding.EncodeToString(sign(secret, []byte(h.Get("X-Gitee-Timestamp")+"\n"+secret)))
	return equal(token, secret) || equal(token, signed) || equal(token, url.QueryEscape(signed))
}

// A push is what a webhook says has changed.
type push struct {
	repository    string // its short name, if known
	before, after string // commits, if known
	paths         []string
	// incomplete means that more may have changed than paths lists.
	incomplete bool
}

// parseHook returns nil for an event that changes no file, such as a ping.
func parseHook(h http.Header, params url.Values, body []byte) (*push, error) {
	body = bytes.TrimSpace(body)
	if !bytes.HasPrefix(body, []byte("{")) {
		form, err := url.ParseQuery(string(body))
		if err != nil {
			return nil, err
		}
		params["path"] = append(params["path"], form["path"]...)
		body = []byte(cmp.Or(form.Get("payload"), "{}")) // GitHub's form encoding
	}
	tooMany := bytes.Count(body, []byte(",")) > maxHookValues
	switch cmp.Or(h.Get("X-Gitea-Event"), h.Get("X-Gogs-Event"), h.Get("X-Github-Event"),
		h.Get("X-Gitlab-Event"), h.Get("X-Gitee-Event"), h.Get("X-Git-Oschina-Event"), h.Get("X-Event-Key")) {
	case "push", "Push Hook", "Tag Push Hook", "repo:push", "repo:refs_changed", "pullrequest:fulfilled", "pr:merged":
		if tooMany {
			return &push{incomplete: true}, nil
		}
		return parsePush(body)
	case "":
		if tooMany {
			return &push{incomplete: true}, nil
		}
		return parsePaths(params["path"], body)
	}
	return nil, nil
}

func parsePush(body []byte) (*push, error) {
	var hook struct {
		Ref                      string
		Before, After            string
		Forced, Created, Deleted bool
		Commits                  []struct{ Added, Modified, Removed []string }
		TotalCommits             int `json:"total_commits"`
		TotalCommitsCount        int `json:"total_commits_count"`
		Repository               struct{ Name, URL string }
	}
	if err := json.Unmarshal(body, &hook); err != nil {
		return nil, err
	}
	p := &push{repository: hook.Repository.Name, before: hook.Before, after: hook.After}
	if hook.Repository.URL != "" {
		p.repository = repositoryName(hook.Repository.URL) // GitLab's name is one for display
	}
	for _, c := range hook.Commits {
		p.paths = append(p.paths, slices.Concat(c.Added, c.Modified, c.Removed)...)
	}
	p.incomplete = len(p.paths) == 0 || hook.Forced || hook.Created || hook.Deleted || strings.HasPrefix(hook.Ref, "refs/tags/") ||
		max(hook.TotalCommits, hook.TotalCommitsCount) > len(hook.Commits)
	return p, nil
}

func parsePaths(paths []string, body []byte) (*push, error) {
	var one struct{ Path string }
	if json.Unmarshal(body, &one) != nil {
		var many struct{ Path []string }
		if err := json.Unmarshal(body, &many); err != nil {
			return nil, err
		}
		paths = append(paths, many.Path...)
	} else if one.Path != "" {
		paths = append(paths, one.Path)
	}
	if len(paths) == 0 {
		return nil, nil
	}
	return &push{paths: paths}, nil
}

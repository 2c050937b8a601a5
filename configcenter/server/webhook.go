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
	"strings"
)

// proof returns the signature of the body, or else the token, that a webhook has.
func proof(h http.Header) (signature, token string) {
	signature = cmp.Or(h.Get("X-Hub-Signature-256"), h.Get("X-Gitea-Signature"), h.Get("X-Gogs-Signature"), h.Get("X-Hub-Signature"))
	return strings.TrimPrefix(signature, "sha256="), cmp.Or(h.Get("X-Gitlab-Token"), h.Get("X-Gitee-Token"))
}

func sign(secret string, message []byte) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(message)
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

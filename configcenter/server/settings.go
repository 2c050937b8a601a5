package server

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/access"
	"github.com/virga/virga/configcenter/server/internal/gitrepo"
)

const defaultTimeout = 5 * time.Second

// Settings describe a server. Either Git.URI or Folders must be set.
type Settings struct {
	// Git is the repository for requests that match none of Repos.
	Git Git
	// Repos are tried in order before Git.
	Repos []Repo
	// Folders are served as they are on disk, in place of git. A later one
	// wins, and each may hold {application}, {profile} and {label}.
	Folders []string

	// Overrides rank above every file.
	Overrides map[string]string
	// RefuseEmpty answers 404 when no file applies to a request.
	RefuseEmpty bool

	// EncryptKey is Spring's symmetric key for {cipher} values, and
	// EncryptSalt its salt in hex (deadbeef if empty).
	EncryptKey, EncryptSalt string
	// LeaveEncrypted serves {cipher} values for clients to decrypt.
	LeaveEncrypted bool

	// Access says who is served. The zero value admits local callers only.
	Access access.Policy
	// WebhookSecret admits to /monitor, from anywhere, the webhooks that are
	// signed with it or carry it as their token. Without it, Access decides.
	WebhookSecret string
}

// A Repo is a git repository for some applications.
type Repo struct {
	// Patterns have the form application or application/profile, with * for
	// any text.
	Patterns []string
	Git
}

// Git says where a repository is and how to read it.
type Git struct {
	// URI is a path, or a file, http, https, ssh or scp-like URI. Its path
	// may hold {application}, {profile} and {label}.
	URI                string
	Username, Password string

	// DefaultLabel is for requests that name none. It is main if empty, and
	// master is used if main is missing.
	DefaultLabel string
	// SearchPaths are folders to read beside the root. A later one wins, and
	// each may hold * and the placeholders of URI.
	SearchPaths []string

	// Timeout is how long the remote may take to answer before the last good
	// commit is served. It is 5 s if zero.
	Timeout time.Duration
	// RefreshRate is how long an answer from the remote is relied on. Zero
	// asks again for each request, and a negative one only after a webhook.
	RefreshRate time.Duration
	// CloneOnStart makes [New] fail if the default label cannot be read.
	CloneOnStart bool
	// BaseDir keeps the copy of a remote between runs, for one server at a
	// time. If it is empty, a temporary folder is used.
	BaseDir string

	CAFile        string // authorities to trust for https, in place of the system's
	SkipTLSVerify bool

	// PrivateKey is an SSH key in PEM form. Without it or a Password, the
	// usual files in ~/.ssh are tried.
	PrivateKey, Passphrase string
	// HostKey is the SSH host's key, as in "ssh-ed25519 AAAA...". Without it
	// the host must be in KnownHostsFile, or else in ~/.ssh/known_hosts.
	HostKey          string
	KnownHostsFile   string
	SkipHostKeyCheck bool
}

// Validate reports the first thing wrong with s. It reads no file.
func (s Settings) Validate() error {
	if _, err := s.cipher(); err != nil {
		return err
	}
	switch usesGit := s.Git.URI != "" || len(s.Repos) > 0; {
	case !usesGit && len(s.Folders) == 0:
		return errors.New("neither a git URI nor a folder is set")
	case usesGit && len(s.Folders) > 0:
		return errors.New("both git and folders are set")
	}
	if slices.Contains(s.Folders, "") {
		return errors.New("a folder's name is empty")
	}
	for i, r := range s.Repos {
		if len(r.Patterns) == 0 {
			return fmt.Errorf("repository %d has no pattern", i+1)
		}
		if err := r.Validate(); err != nil {
			return fmt.Errorf("repository for %s: %w", r.Patterns[0], err)
		}
	}
	if s.Git.URI == "" {
		return nil
	}
	return s.Git.Validate()
}

// Validate reports the first thing wrong with g. It reads no file.
func (g Git) Validate() error {
	// Two requests must differ in nothing but the path, or one could send the
	// credentials to a host of its choosing.
	a, errA := gitrepo.ParseURI(expand(g.URI, "a", "a", "a"))
	b, errB := gitrepo.ParseURI(expand(g.URI, "b", "b", "b"))
	if err := cmp.Or(errA, errB); err != nil {
		return err
	}
	a.Path = b.Path
	if a.String() != b.String() || strings.HasPrefix(g.URI, "{") {
		return errors.New("placeholders may stand only in the path of a git URI, and not at its start")
	}
	if g.Timeout < 0 {
		return errors.New("the git timeout is negative")
	}
	for _, p := range g.SearchPaths {
		if clean := path.Clean(p); clean == ".." || strings.HasPrefix(clean, "../") {
			return fmt.Errorf("search path %q leads out of the repository", p)
		}
		if strings.Contains(p, "**") {
			return fmt.Errorf("search path %q has **; write one * for each level", p)
		}
	}
	return nil
}

func (g Git) repoSettings(uri string) gitrepo.Settings {
	return gitrepo.Settings{
		URI: uri, Username: g.Username, Password: g.Password,
		CAFile: g.CAFile, SkipTLSVerify: g.SkipTLSVerify,
		PrivateKey: g.PrivateKey, Passphrase: g.Passphrase,
		HostKey: g.HostKey, KnownHostsFile: g.KnownHostsFile, SkipHostKeyCheck: g.SkipHostKeyCheck,
		Timeout: cmp.Or(g.Timeout, defaultTimeout), RefreshRate: g.RefreshRate, BaseDir: g.BaseDir,
	}
}

// labels lists what to try for a requested label, in order.
func (g Git) labels(label string) []string {
	label = cmp.Or(label, g.DefaultLabel, "main")
	if label == "main" {
		return []string{"main", "master"}
	}
	return []string{label}
}

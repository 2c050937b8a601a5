package serverkeys

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/configcenter/server"
	"github.com/virga/virga/internal/spring/props"
	keys "github.com/virga/virga/internal/spring/springkeys"
)

const (
	configServerKeys = "spring.cloud.config.server."
	caFileKey        = "virga.config.server.git.ca-file"
)

// ConfigServerConfig is what the config server's keys say, access aside.
type ConfigServerConfig struct {
	Server server.Settings
	// Prefix is the path to serve under: empty, or like "/config".
	Prefix string
}

// ConfigServer reads the config server's keys.
func ConfigServer(r *keys.Reader) ConfigServerConfig {
	const p = configServerKeys
	s := server.Settings{
		Overrides:      r.MapOf(p+"overrides", override),
		RefuseEmpty:    !keys.Or(r, true, keys.Bool, p+"accept-empty"),
		EncryptKey:     keys.Or(r, "", keys.Text, "encrypt.key"),
		EncryptSalt:    keys.Or(r, "", keys.Text, "encrypt.salt"),
		LeaveEncrypted: !keys.Or(r, true, keys.Bool, p+"encrypt.enabled"),
		WebhookSecret:  webhookSecret(r),
	}
	// The other backend's keys may have placeholders that nothing fills.
	unused := p + "native"
	_, hasURI := r.Lookup(p + "git.uri")
	usesGit := hasURI || len(r.Names(p+"git.repos")) > 0
	if usesGit && !slices.Contains(r.Snapshot().Profiles(), "native") {
		s.Git, s.Repos = gitBackend(r)
	} else {
		s.Folders, unused = nativeBackend(r), p+"git"
	}
	r.Accept(p+"default-label", caFileKey, p+"native.search-locations")
	for property := range r.Snapshot().All(unused) {
		r.Accept(property.Key)
	}

	switch {
	case len(r.Names(p+"composite")) > 0:
		r.Failf(p+"composite", "composite backends are not supported; use git.repos or native.search-locations")
	case len(r.Names("encrypt.key-store")) > 0:
		r.Failf("encrypt.key-store.location", "key stores are not supported; set a symmetric encrypt.key")
	case !usesGit && len(s.Folders) == 0:
		r.Failf(p+"git.uri", "set it, or %snative.search-locations, to say what to serve", p)
	case r.Err() != nil:
	case s.Git.URI == "" && len(s.Repos) == 0 && len(s.Folders) == 0:
		r.Failf(p+"native.search-locations", "the profile native needs a folder to serve")
	default:
		// All but the key has been checked.
		if err := s.Validate(); err != nil {
			r.Failf("encrypt.key", "%w", err)
		}
	}
	return ConfigServerConfig{Server: s, Prefix: keys.ConfigServerPrefix(r)}
}

// webhookSecret reads virga's key, and Spring's for each git host. The server has one
// secret, so they must agree.
func webhookSecret(r *keys.Reader) (secret string) {
	all := []string{"virga.config.server.webhook-secret"}
	for _, host := range []string{"github", "gitlab", "gitea", "gitee", "gogs", "bitbucket"} {
		all = append(all, configServerKeys+"monitor."+host+".webhook-secret")
	}
	for _, key := range all {
		value := keys.Or(r, secret, keys.Text, key)
		if secret != "" && value != secret {
			r.Failf(key, "it differs from another webhook secret, but the server has one for all git hosts")
		}
		secret = value
	}
	return secret
}

// override returns a value as Spring's server would serve it. "$\{" is a
// placeholder for the client to fill.
func override(p configcenter.Property) (string, error) {
	text, err := p.Text()
	if props.KindOf(p) != props.String {
		text, _ = props.Scalar(text)
	}
	return strings.ReplaceAll(text, `\{`, "{"), err
}

func gitBackend(r *keys.Reader) (main server.Git, named []server.Repo) {
	const p = configServerKeys
	main = gitRepository(r, p+"git.", server.Git{
		DefaultLabel: keys.Or(r, "", keys.Text, p+"default-label"),
		CAFile:       keys.Or(r, "", keys.Text, caFileKey),
	})
	for _, name := range r.Names(p + "git.repos") {
		named = append(named, namedRepository(r, name, main))
	}
	return main, named
}

func nativeBackend(r *keys.Reader) (folders []string) {
	locations, _ := keys.List(r, keys.Text, configServerKeys+"native.search-locations")
	for _, location := range locations {
		folders = append(folders, searchLocation(location))
	}
	return folders
}

// gitRepository reads the keys under p into g.
func gitRepository(r *keys.Reader, p string, g server.Git) server.Git {
	for key, dst := range map[string]*string{
		"uri": &g.URI, "username": &g.Username, "password": &g.Password,
		"default-label": &g.DefaultLabel, "basedir": &g.BaseDir,
		"private-key": &g.PrivateKey, "passphrase": &g.Passphrase, "known-hosts-file": &g.KnownHostsFile,
	} {
		keys.Set(r, dst, keys.Text, p+key)
	}
	g.BaseDir = strings.TrimPrefix(g.BaseDir, "file:")
	g.SearchPaths, _ = keys.List(r, keys.Text, p+"search-paths")
	keys.Set(r, &g.Timeout, keys.Duration(time.Second, 0), p+"timeout")
	keys.Set(r, &g.RefreshRate, keys.Duration(time.Second, math.MinInt64), p+"refresh-rate")
	keys.Set(r, &g.CloneOnStart, keys.Bool, p+"clone-on-start")
	keys.Set(r, &g.SkipTLSVerify, keys.Bool, p+"skip-ssl-validation")
	g.SkipHostKeyCheck = !keys.Or(r, !g.SkipHostKeyCheck, keys.Bool, p+"strict-host-key-checking")
	algorithm := keys.Or(r, "", keys.Text, p+"host-key-algorithm")
	if key, ok := keys.Get(r, keys.Text, p+"host-key"); ok {
		g.HostKey = strings.TrimSpace(algorithm + " " + key)
	}
	// There is no working tree to get dirty, and keys that are set always win.
	r.Accept(p+"force-pull", p+"delete-untracked-branches", p+"ignore-local-ssh-settings")

	if g.URI != "" {
		if err := (server.Git{URI: g.URI}).Validate(); err != nil {
			r.Failf(p+"uri", "%w", err)
		} else if err := g.Validate(); err != nil {
			r.Failf(p+"search-paths", "%w", err)
		}
	}
	return g
}

// namedRepository reads one of git.repos, which may be only a URI.
func namedRepository(r *keys.Reader, name string, main server.Git) server.Repo {
	p := configServerKeys + "git.repos." + name
	uri := keys.Or(r, "", keys.Text, p+".uri", p)
	g := main
	if gitHost(uri) != gitHost(main.URI) {
		// What proves or trusts an identity is not for another host.
		g = server.Git{
			DefaultLabel: main.DefaultLabel, Timeout: main.Timeout, RefreshRate: main.RefreshRate,
			CloneOnStart: main.CloneOnStart, BaseDir: main.BaseDir, CAFile: main.CAFile, KnownHostsFile: main.KnownHostsFile,
		}
	}
	g.URI = uri
	if uri == "" {
		r.Failf(p+".uri", "the repository has no URI")
	}
	patterns, _ := keys.List(r, keys.Text, p+".pattern")
	if len(patterns) == 0 {
		patterns = []string{name}
	}
	return server.Repo{Patterns: patterns, Git: gitRepository(r, p+".", g)}
}

// gitHost returns what precedes the path in a URL or in git@host:path.
func gitHost(uri string) string {
	if scheme, rest, ok := strings.Cut(uri, "://"); ok {
		host, _, _ := strings.Cut(rest, "/")
		return scheme + "://" + host
	}
	host, _, _ := strings.Cut(uri, ":")
	return host
}

// searchLocation turns one of Spring's locations into a path. A Go program has
// no class path, so the working directory stands for it.
func searchLocation(location string) string {
	location = strings.TrimPrefix(location, "optional:")
	if path, ok := strings.CutPrefix(location, "classpath:"); ok {
		return "./" + path
	}
	if path, ok := strings.CutPrefix(location, "file:"); ok {
		return strings.TrimPrefix(path, "//")
	}
	return location
}

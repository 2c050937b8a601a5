// Package nacos reads configuration from Nacos as Spring Cloud Alibaba does, and is told
// of changes by a long poll. A service gets it from the module in registry/nacos.
//
// If spring.config.import has entries such as nacos:shop.yml?group=SALES, exactly those
// files are read. Otherwise, for an application shop with the profile prod, these are
// read, and the first to have a key wins:
//
//	shop-prod.properties
//	shop.properties
//	shop
//	the shared files, from the last to the first
package nacos

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/transport/nacosapi"
)

const (
	configsPath = "v1/cs/configs"
	pollTimeout = 30 * time.Second
)

// A Server says how to reach Nacos. It is the same type as in registry/nacos: the Addrs
// of the nodes (host:port or a URL), the ContextPath (/nacos), the ID of a Namespace, a
// Username and Password, and the Timeout of a request (3 s).
type Server = nacosapi.Server

// Settings configure a Source. The zero value has Spring's defaults.
type Settings struct {
	Server Server
	// Group holds the application's files, and the imports that name none. Empty means
	// DEFAULT_GROUP.
	Group string
	// Extension is the format of the application's files, and of imports without one:
	// properties, yml, yaml or json. Empty means properties.
	Extension string
	// Name replaces the application's name, and Shared lists further files, of which later
	// ones win. Neither applies if there are imports.
	Name   string
	Shared []File
	// PreferRemote ranks imports as the files of a profile, unless they say otherwise.
	PreferRemote bool
	// NoWatch leaves changes unread until a refresh is asked for.
	NoWatch bool
	// Logger logs which imported or shared files do not exist. Nil means slog.Default.
	Logger *slog.Logger
}

// A File names one shared file.
type File struct {
	// DataID ends in the file's format, or else it holds properties.
	DataID string
	// Group is DEFAULT_GROUP if empty.
	Group string
	// Refresh follows the file's changes. Without it, the file is read once.
	Refresh bool
}

// A Source is a [configcenter.WatchedSource] and a [configcenter.ImportedSource] for one
// application.
type Source struct {
	settings Settings
	api      *nacosapi.Client
	// fetched holds what Fetch last saw, even if it could not be parsed.
	fetched atomic.Pointer[map[fileID]stored]
}

// stored is a file as Nacos holds it. It is zero if the file does not exist.
type stored struct{ content, md5 string }

// New returns a Source without contacting Nacos. The caller must Close it.
func New(s Settings) (*Source, error) {
	s.Group = cmp.Or(s.Group, nacosapi.DefaultGroup)
	s.Extension = cmp.Or(s.Extension, "properties")
	s.Logger = cmp.Or(s.Logger, slog.Default())
	api, err := nacosapi.Open(s.Server)
	if err != nil {
		return nil, err
	}
	source := &Source{settings: s, api: api}
	source.fetched.Store(&map[fileID]stored{})
	return source, nil
}

// Close closes the Source's connections. Close what uses it first. It never fails.
func (s *Source) Close() error {
	s.api.Close()
	return nil
}

// Scope implements [configcenter.ScopedSource].
func (s *Source) Scope() string { return "nacos:" + s.api.Namespace() + "/" + s.settings.Group }

// Fetch implements [configcenter.Source]. As in Spring, a file that does not exist is empty.
func (s *Source) Fetch(ctx context.Context, req configcenter.Request) (configcenter.Content, error) {
	files, err := s.settings.files(req)
	if err != nil {
		return configcenter.Content{}, err
	}
	before, now := *s.fetched.Load(), map[fileID]stored{}
	var has bool
	for _, f := range files {
		old, seen := before[f.fileID]
		current, err := s.read(ctx, f.fileID)
		if err != nil {
			return configcenter.Content{}, fmt.Errorf("read %s: %w", f, err)
		}
		has = has || current.md5 != ""
		if seen && f.once {
			current = old
		}
		if current.md5 == "" && f.expected && (!seen || old.md5 != "") {
			s.settings.Logger.WarnContext(ctx, "Nacos has no such file", "file", f.dataID, "group", f.group, "namespace", cmp.Or(s.api.Namespace(), "public"))
		}
		now[f.fileID] = current
	}
	if len(before) == 0 && !has && len(req.Imports) == 0 {
		s.settings.Logger.WarnContext(ctx, "Nacos has none of the application's files; the namespace must be given by its ID",
			"file", files[len(files)-1].dataID, "group", s.settings.Group, "namespace", cmp.Or(s.api.Namespace(), "public"))
	}
	defer s.fetched.Store(&now)

	var (
		content = configcenter.Content{Absent: !has}
		budget  props.Budget
		digest  = sha256.New()
	)
	for _, f := range slices.Backward(files) {
		layers, err := f.layers(now[f.fileID].content, req, &budget)
		if f.once && (err != nil || !has && now[f.fileID].md5 == "") {
			delete(now, f.fileID) // so that it can be mended or restored
		}
		if err != nil {
			return configcenter.Content{}, err
		}
		content.Layers = append(content.Layers, layers...)
		fmt.Fprintf(digest, "%s %s\n", f, now[f.fileID].md5)
	}
	content.Version = fmt.Sprintf("%x", digest.Sum(nil)[:10])
	return content, nil
}

func (s *Source) read(ctx context.Context, id fileID) (stored, error) {
	resp, err := s.api.Do(ctx, nacosapi.Request{
		Method: http.MethodGet, Path: configsPath, Params: url.Values{"dataId": {id.dataID}, "group": {id.group}, "tenant": {s.api.Namespace()}},
	})
	// Any other 404 comes from a wrong address or context path.
	if nacosapi.HasStatus(err, http.StatusNotFound) && strings.Contains(err.Error(), "config data not exist") {
		return stored{}, nil
	}
	md5 := resp.Header.Get("Content-MD5")
	if err == nil && md5 == "" {
		err = errors.New("the answer is not what Nacos sends")
	}
	return stored{string(resp.Body), md5}, err
}

// Wait implements [configcenter.WatchedSource]. It holds one connection, however many
// files there are.
func (s *Source) Wait(ctx context.Context, req configcenter.Request, _ string) error {
	files, err := s.settings.files(req)
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(f file) bool { return !f.watched })
	if len(files) == 0 || s.settings.NoWatch {
		<-ctx.Done()
		return ctx.Err()
	}
	for {
		var list strings.Builder
		fetched := *s.fetched.Load()
		for _, f := range files {
			fields := []string{f.dataID, f.group, fetched[f.fileID].md5}
			if s.api.Namespace() != "" {
				fields = append(fields, s.api.Namespace())
			}
			list.WriteString(strings.Join(fields, "\x02") + "\x01")
		}
		asked := time.Now()
		changed, err := s.api.Do(ctx, nacosapi.Request{
			Method: http.MethodPost, Path: configsPath + "/listener", Hold: pollTimeout,
			Params: url.Values{"Listening-Configs": {list.String()}, "tenant": {s.api.Namespace()}},
		})
		// After an early answer, the caller's pause keeps this loop from spinning.
		if err != nil || strings.TrimSpace(string(changed.Body)) != "" || time.Since(asked) < time.Second {
			return err
		}
	}
}

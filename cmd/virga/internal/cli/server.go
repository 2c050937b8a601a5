package cli

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/virga/virga/cmd/virga/internal/doctor"
	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/platform/brokers"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/service"
)

// A configDir is where one of virga's servers looks for its configuration files.
type configDir struct {
	dir     string   // empty if the server reads no files
	ignored []string // files that are ignored because they belong to another program
}

// findConfigDir returns the current folder, unless it holds a Go program with
// its own configuration files. Those would give the server the program's name
// and port.
func findConfigDir(cmd *cobra.Command, part springkeys.Part, keys []string) configDir {
	here := configDir{dir: "."}
	if sources, _ := filepath.Glob("*.go"); len(sources) == 0 {
		return here
	}
	// Only these flags select files. The others would change which server the files
	// seem to be for.
	keys = slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return !strings.HasPrefix(key, "--spring.config.") && !strings.HasPrefix(key, "--spring.profiles.")
	})
	s, err := configcenter.Read(cmd.Context(), configcenter.Options{Args: keys, Environ: os.Environ(), Dir: ".", Offline: true})
	if err != nil || doctor.PartOf(s) == part {
		return here
	}
	for _, key := range []string{"spring.config.location", "spring.config.additional-location", "spring.config.name"} {
		if _, chosen := s.List(key); chosen {
			return here
		}
	}
	return configDir{ignored: filesOf(s)}
}

// filesOf returns the local files that gave a snapshot any key.
func filesOf(s *configcenter.Snapshot) (files []string) {
	for p := range s.All("") {
		if p.Line > 0 && !strings.HasPrefix(p.Source, "environment variable ") && !slices.Contains(files, p.Source) {
			files = append(files, p.Source)
		}
	}
	return files
}

// logFiles logs which files a server has read, and which it has ignored.
func (c configDir) logFiles(log *slog.Logger, s *configcenter.Snapshot) {
	if len(c.ignored) > 0 {
		log.Warn("not reading the files of the Go program in this folder", "files", strings.Join(c.ignored, ","),
			"fix", "to read them, add --spring.config.location=./")
	}
	if files := filesOf(s); len(files) > 0 {
		log.Info("configuration read", "files", strings.Join(files, ","))
	}
}

func runServer(cmd *cobra.Command, app service.App, part springkeys.Part, keys []string) error {
	c, build := findConfigDir(cmd, part, keys), app.Build
	app.Modules = append(app.Modules, brokers.Modules()...)
	app.Build = func(svc *service.Service) (http.Handler, error) {
		c.logFiles(svc.Logger(), svc.Config().Snapshot())
		return build(svc)
	}
	return app.Run(cmd.Context(), service.WithArgs(keys...), service.WithDir(c.dir), service.WithLogOutput(cmd.ErrOrStderr()))
}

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
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/service"
)

// A home is where one of virga's servers looks for its files.
type home struct {
	dir     string   // empty for nowhere
	foreign []string // the files that it leaves to the program they are for
}

// homeOf returns the current folder, unless that holds a Go program whose files
// are not this server's. It would take that program's name and port.
func homeOf(cmd *cobra.Command, part springkeys.Part, keys []string) home {
	here := home{dir: "."}
	if sources, _ := filepath.Glob("*.go"); len(sources) == 0 {
		return here
	}
	// The other flags say what the server is, not what the files are.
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
	return home{foreign: filesOf(s)}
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

// tell says which files a server has read, and which it has passed over.
func (h home) tell(log *slog.Logger, s *configcenter.Snapshot) {
	if len(h.foreign) > 0 {
		log.Warn("not reading the files of the Go program in this folder", "files", strings.Join(h.foreign, ","),
			"fix", "to read them, add --spring.config.location=./")
	}
	if files := filesOf(s); len(files) > 0 {
		log.Info("configuration read", "files", strings.Join(files, ","))
	}
}

func runServer(cmd *cobra.Command, app service.App, part springkeys.Part, keys []string) error {
	h, build := homeOf(cmd, part, keys), app.Build
	app.Build = func(svc *service.Service) (http.Handler, error) {
		h.tell(svc.Logger(), svc.Config().Snapshot())
		return build(svc)
	}
	return app.Run(cmd.Context(), service.WithArgs(keys...), service.WithDir(h.dir), service.WithLogOutput(cmd.ErrOrStderr()))
}

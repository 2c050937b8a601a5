package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/internal/spring/props"
)

const (
	refreshTimeout = 10 * time.Second
	refreshQuiet   = 200 * time.Millisecond
)

// findRepo returns the folder of shared configuration, or "" if there is none.
func findRepo(named string) (string, error) {
	dir := cmp.Or(named, DefaultConfigRepo)
	switch err := checkFolder(dir); {
	case named == "" && errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	}
	return filepath.Abs(dir)
}

func checkFolder(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return fmt.Errorf("%s: %w", dir, errors.Unwrap(err))
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is not a folder", dir)
	}
	return nil
}

func isConfigFile(name string) bool {
	return !strings.HasPrefix(name, ".") && slices.Contains(props.Extensions(), filepath.Ext(name))
}

func (f *fleet) repoFiles() fileSet {
	if f.repo == "" {
		return nil
	}
	return fileSet{tree(f.repo, isConfigFile)}
}

// followRepo refreshes the fleet after each change to the shared configuration.
// Each service follows its own files by itself.
func (f *fleet) followRepo(ctx context.Context) {
	for w := watch(f.repoFiles()); ; {
		changed, ok := w.next(ctx)
		if !ok {
			return
		}
		f.refresh(ctx, changed)
	}
}

func (f *fleet) refresh(ctx context.Context, changed string) {
	collecting, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	report, err := f.bus.Collect(collecting, "", bus.Expect{Quiet: refreshQuiet})
	if ctx.Err() != nil {
		return
	}
	if err != nil {
		f.log.errorf(configName, "%s changed, but no refresh was sent: %v", changed, err)
		return
	}
	// Instances with the same outcome share a line. The map key is the reason that
	// they did not refresh, or "" if they did.
	outcomes := map[string][]string{}
	add := func(id, reason string) {
		if app, _, _ := strings.Cut(id, ":"); !slices.Contains(outcomes[reason], app) {
			outcomes[reason] = append(outcomes[reason], app)
		}
	}
	for _, ack := range report.Acks {
		if ack.Version != "" || ack.Error != "" { // otherwise it does not use the config server
			add(ack.Origin, ack.Error)
		}
	}
	for _, id := range report.Pending {
		add(id, "no answer yet")
	}
	for _, reason := range slices.Sorted(maps.Keys(outcomes)) {
		if apps := strings.Join(outcomes[reason], ", "); reason == "" {
			f.log.infof(configName, "%s changed; refreshed %s", changed, apps)
		} else {
			f.log.errorf(configName, "%s changed, but not for %s: %s", changed, apps, reason)
		}
	}
}

package configcenter

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"time"

	"github.com/virga/virga/internal/timing"
)

const (
	// filePoll is how often files are checked. Polling, unlike change events,
	// also works through swapped symlinks, bind mounts and network file systems,
	// and uses no per-user quota.
	filePoll = 500 * time.Millisecond
	// A changed file must then stay unchanged this long, in case it is half written.
	settleTime = 200 * time.Millisecond
	// A file that is gone must stay absent this long, as editors and deployments
	// remove one before writing the next.
	absenceTime = 2 * time.Second
	// Files that never stop changing are accepted as they are after this many readings.
	maxReadings = 10
)

// stamps is how paths looked when they were read, with nil for those absent.
type stamps map[string]fs.FileInfo

func stat(path string) fs.FileInfo {
	info, _ := os.Stat(path) // any real fault shows when the file is opened
	return info
}

// look is os.Stat. It also records the first result for a path, before the path is
// read.
func (s stamps) look(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if _, ok := s[path]; !ok {
		s[path] = info
	}
	return info, err
}

// take returns the first result of os.Stat for a path.
func (s stamps) take(path string) fs.FileInfo {
	if _, ok := s[path]; !ok {
		s[path] = stat(path)
	}
	return s[path]
}

func (s stamps) stale() bool {
	for path, was := range s {
		now := stat(path)
		if now == nil || was == nil {
			if now != was {
				return true
			}
		} else if !os.SameFile(was, now) || was.Size() != now.Size() || was.Mode() != now.Mode() || !was.ModTime().Equal(now.ModTime()) {
			return true
		}
	}
	return false
}

// lost reports which file that had content is now absent, and which is empty.
func (s stamps) lost(now stamps) (absent, empty string) {
	for path, was := range s {
		switch info, ok := now[path]; {
		case !ok || was == nil || !was.Mode().IsRegular() || was.Size() == 0:
		case info == nil:
			absent = path
		case info.Size() == 0:
			empty = path
		}
	}
	return absent, empty
}

func (c *Config) watchFiles(ctx context.Context) {
	for timing.Sleep(ctx, filePoll) {
		if c.filesStale() {
			c.reloadFiles(ctx)
		}
	}
}

func (c *Config) filesStale() bool {
	c.mu.Lock()
	s := c.stamps
	c.mu.Unlock()
	return s.stale()
}

// watch makes the paths of d the ones that are watched. The caller holds c.work.
func (c *Config) watch(d *disk) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stamps = maps.Clone(d.stamps)
}

func (c *Config) reloadFiles(ctx context.Context) {
	c.work.Lock()
	defer c.work.Unlock()
	switch current := c.readFiles(ctx, false); {
	case ctx.Err() != nil:
	case current || c.filesErr != nil:
		_, _ = c.apply() // logged, and kept in the status
	default:
		c.request(false)
	}
}

// readFiles replaces c.plan, or sets c.filesErr. It reports whether what has been
// fetched is right for the new plan too. The caller holds c.work.
func (c *Config) readFiles(ctx context.Context, explicit bool) (current bool) {
	var (
		files *disk
		p     *plan
		err   error
	)
	read := func() {
		files = newDisk()
		if p, err = c.newPlan(files); err == nil {
			// This reads the files of profiles that a config server activates. A fault
			// may go with the next fetch, so it is left to apply.
			_, current, _ = c.arrangeFetched(p)
		}
	}
	changing := c.filesStale()
	read()
	for range maxReadings {
		if !changing && !files.stamps.stale() {
			break
		}
		wait := settleTime
		if absent, empty := c.plan.disk.stamps.lost(files.stamps); absent+empty != "" {
			wait = absenceTime
		}
		// Whatever is written meanwhile ends the wait, and is read next.
		for ; wait > 0 && !files.stamps.stale(); wait -= settleTime {
			if !timing.Sleep(ctx, settleTime) {
				return false
			}
		}
		changing = files.stamps.stale()
		if changing {
			read()
		}
	}
	c.watch(files)
	// A full disk or a failed script leaves a file empty. Nobody asked for this
	// reading, so that is not taken to mean "remove every key".
	if _, empty := c.plan.disk.stamps.lost(files.stamps); err == nil && empty != "" && !explicit {
		err = fmt.Errorf("%s has become empty; if that is meant, put a comment in it or delete it", empty)
	}
	c.filesErr = err
	if err == nil {
		c.plan = p
	}
	return current
}

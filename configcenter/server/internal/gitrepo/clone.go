package gitrepo

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

const (
	fetchTimeout = 10 * time.Minute
	// A git server that is preparing a pack may be silent for seconds.
	stallTimeout = 20 * time.Second
	maxPackSize  = 1 << 30
	// Each fetch adds a pack. Past this many, one full fetch replaces them,
	// which also drops what force-pushes left behind.
	maxPacks = 64
	maxHaves = 256

	refsFile = "references.json"
)

// A clone is the copy on disk of a remote's branches and tags. It speaks the
// protocol through go-git's parts, not its Fetch, in order to bound time and
// size and to move all references at once.
type clone struct {
	remote    remote
	timeout   time.Duration
	temporary bool
	azure     bool // the host is Azure DevOps
	maxPacks  int
	files     int // in the folder of packs, after the latest update

	mu  sync.RWMutex // held for writing to make or remove files that readers use
	dir string       // empty until a temporary one is needed
}

func newClone(r remote, s Settings) *clone {
	c := &clone{remote: r, timeout: s.Timeout, maxPacks: maxPacks, temporary: s.BaseDir == ""}
	if ep, err := ParseURI(s.URI); err == nil {
		host := "." + strings.ToLower(ep.Host)
		// A self-hosted server may have any name, but its paths have this segment.
		c.azure = strings.Contains(ep.Path, "/_git/") ||
			strings.HasSuffix(host, ".dev.azure.com") || strings.HasSuffix(host, ".visualstudio.com")
	}
	if !c.temporary {
		c.dir = filepath.Join(s.BaseDir, fmt.Sprintf("%.8x", sha256.Sum256([]byte(Redact(s.URI)))))
	}
	return c
}

func (c *clone) close() {
	c.remote.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.temporary {
		_ = os.RemoveAll(c.dir) // nothing more can be done about it
	}
}

// read opens the objects each time, since a Storage is for one goroutine and
// does not notice new packs.
func (c *clone) read(use func(*filesystem.Storage) error) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	s := filesystem.NewStorage(osfs.New(c.dir), cache.NewObjectLRUDefault())
	defer s.Close()
	return use(s)
}

// update returns the remote's references, once their objects are on disk.
func (c *clone) update(ctx context.Context, old references) (refs references, fetched bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	ctx, stall := context.WithCancelCause(ctx)
	defer stall(nil)
	watchdog := time.AfterFunc(c.timeout, func() { stall(errors.New("the remote does not answer")) })
	defer watchdog.Stop()
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if err != nil && !errors.Is(err, ErrNoRepository) {
			err = fmt.Errorf("%w: %w", ErrUnavailable, err)
		}
	}()

	session, offer, err := c.remote.connect(ctx)
	if err != nil {
		return nil, false, err
	}
	defer session.Close()
	refs = references{}
	for name, hash := range offer.References {
		if name := plumbing.ReferenceName(name); name.IsBranch() || name.IsTag() {
			refs[name] = hash
		}
	}
	if len(refs) == 0 {
		return nil, false, errors.New("it has no branch or tag")
	}
	if offer.Head != nil {
		refs[plumbing.HEAD] = *offer.Head
	}
	// A cleaner of temporary files may have taken the oldest packs.
	damaged := c.countFiles() < c.files
	if maps.Equal(refs, old) && !damaged {
		return refs, false, nil
	}

	alive := func() { watchdog.Reset(max(c.timeout, stallTimeout)) }
	alive()
	if err := c.prepare(damaged); err != nil {
		return nil, false, err
	}
	var obsolete []plumbing.Hash
	err = c.read(func(s *filesystem.Storage) error {
		packs, err := s.ObjectPacks()
		if err != nil {
			return err
		}
		full := len(packs) >= c.maxPacks
		if c.azure {
			// It requires multi_ack, which go-git hides from the offer because it
			// can follow that only in a full fetch.
			full = true
			_ = offer.Capabilities.Set(capability.MultiACKDetailed) // it takes no arguments
		}
		req := request(s, offer, old, refs, full)
		fetched = len(req.Wants) > 0
		if !fetched {
			return nil
		}
		if err := c.download(ctx, s, session, req, alive); err != nil {
			return err
		}
		// A pack is named by its content, so the new one may be an old one.
		if now, _ := s.ObjectPacks(); full && len(now) > len(packs) {
			obsolete = packs
		}
		return nil
	})
	if err == nil {
		err = c.save(refs)
	}
	if err == nil {
		c.drop(obsolete)
		c.files = c.countFiles()
	}
	return refs, fetched, err
}

func request(s *filesystem.Storage, offer *packp.AdvRefs, old, refs references, full bool) *packp.UploadPackRequest {
	req := packp.NewUploadPackRequestFromCapabilities(offer.Capabilities)
	if offer.Capabilities.Supports(capability.NoProgress) {
		_ = req.Capabilities.Set(capability.NoProgress) // it takes no arguments
	}
	held := func(h plumbing.Hash) bool { return !full && s.HasEncodedObject(h) == nil }
	req.Wants = slices.DeleteFunc(slices.Collect(maps.Values(refs)), held)
	// Branches that have moved make the best bases, so they come first.
	for _, moved := range []bool{true, false} {
		for name, hash := range old {
			if (refs[name] != hash) == moved && len(req.Haves) < maxHaves && held(hash) {
				req.Haves = append(req.Haves, hash)
			}
		}
	}
	return req
}

func (c *clone) download(ctx context.Context, s *filesystem.Storage, from session, req *packp.UploadPackRequest, alive func()) error {
	resp, err := from.UploadPack(ctx, req)
	if err != nil {
		return err
	}
	defer resp.Close()
	var pack io.Reader = &meter{r: resp, alive: alive}
	switch {
	case req.Capabilities.Supports(capability.Sideband64k):
		pack = sideband.NewDemuxer(sideband.Sideband64k, pack)
	case req.Capabilities.Supports(capability.Sideband):
		pack = sideband.NewDemuxer(sideband.Sideband, pack)
	}
	return storePack(ctx, s, c.packDir(), pack, alive)
}

// A meter reports progress and limits the size of a download.
type meter struct {
	r     io.Reader
	alive func()
	total int64
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.alive()
	m.total += int64(n)
	if m.total > maxPackSize {
		return 0, fmt.Errorf("it is larger than %d MiB", maxPackSize>>20)
	}
	return n, err
}

func (c *clone) packDir() string { return filepath.Join(c.dir, "objects", "pack") }

func (c *clone) countFiles() int {
	files, _ := fs.Glob(os.DirFS(c.packDir()), "pack-*") // a folder that is gone has none
	return len(files)
}

// prepare makes the folder ready for a download.
func (c *clone) prepare(damaged bool) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dir == "" {
		c.dir, err = os.MkdirTemp("", "virga-config-")
		return err
	}
	if damaged {
		err = os.RemoveAll(c.packDir())
	}
	// An interrupted download leaves its file behind.
	leftovers, _ := filepath.Glob(filepath.Join(c.packDir(), "tmp_pack_*"))
	for _, file := range leftovers {
		_ = os.Remove(file)
	}
	return errors.Join(err, os.MkdirAll(c.dir, 0o700))
}

func (c *clone) drop(packs []plumbing.Hash) {
	if len(packs) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := filesystem.NewStorage(osfs.New(c.dir), cache.NewObjectLRUDefault())
	for _, pack := range packs {
		_ = s.DeleteOldObjectPackAndIndex(pack, time.Time{}) // one that stays only takes room
	}
}

func (c *clone) save(refs references) error {
	text := make(map[plumbing.ReferenceName]string, len(refs))
	for name, hash := range refs {
		text[name] = hash.String()
	}
	data, err := json.Marshal(text)
	if err != nil {
		return err
	}
	file := filepath.Join(c.dir, refsFile)
	if err := os.WriteFile(file+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}

// restore returns what an earlier run saved, or nil.
func (c *clone) restore() references {
	if c.temporary {
		return nil
	}
	var text map[plumbing.ReferenceName]string
	data, err := os.ReadFile(filepath.Join(c.dir, refsFile))
	if err != nil || json.Unmarshal(data, &text) != nil {
		return nil
	}
	c.files = max(1, c.countFiles())
	refs := references{}
	for name, hash := range text {
		refs[name] = plumbing.NewHash(hash)
	}
	return refs
}

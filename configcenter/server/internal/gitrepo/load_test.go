package gitrepo

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/virga/virga/internal/spring/props"
	"github.com/virga/virga/internal/test/gittest"
)

// sharedTrees makes a branch of folders that each hold width copies of the next.
// The innermost is the tree of HEAD.
func sharedTrees(t *testing.T, repo *gittest.Repo, branch string, depth, width int, prefix string) string {
	t.Helper()
	opened, err := git.PlainOpen(repo.Dir)
	must(t, err)
	hash := plumbing.NewHash(strings.TrimSpace(repo.Git("rev-parse", "HEAD^{tree}")))
	for range depth {
		var tree object.Tree
		for i := range width {
			tree.Entries = append(tree.Entries, object.TreeEntry{Name: fmt.Sprint(prefix, i), Mode: filemode.Dir, Hash: hash})
		}
		encoded := opened.Storer.NewEncodedObject()
		must(t, tree.Encode(encoded))
		hash, err = opened.Storer.SetEncodedObject(encoded)
		must(t, err)
	}
	commit := strings.TrimSpace(repo.Git("commit-tree", "-m", branch, hash.String()))
	repo.Git("branch", branch, commit)
	return commit
}

func TestSharedTreesCountWhereverTheyAppear(t *testing.T) {
	repo := gittest.New(t, files{"a.yml": "a: 1"})
	f := follow(t, Settings{URI: repo.Dir})
	sharedTrees(t, repo, "wide", 12, 10, "d")
	sharedTrees(t, repo, "names", 5, 10, strings.Repeat("d", 2000))
	for label, want := range map[string]string{"wide": "limit of 500000 files", "names": "limit of 64 MiB"} {
		if err := f.fails(label, props.ErrLimit); !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", label, err, want)
		}
	}

	large := f.wants("large", sharedTrees(t, repo, "large", 5, 10, "d")) // 100,000 files
	contains(t, large, "d9/d0/d3/d3/d7/a.yml", "a: 1")
	if paths := large.Diff(f.wants("main", repo.Head()), 300); len(paths) != 300 {
		t.Errorf("a limit of 300 gave %d paths", len(paths))
	}
}

func TestAPackWithAHugeObjectIsRefusedUnread(t *testing.T) {
	pack := func(kind plumbing.ObjectType, size uint64, base, content []byte) *bytes.Buffer {
		b := bytes.NewBufferString("PACK\x00\x00\x00\x02\x00\x00\x00\x01")
		b.Write(binary.AppendUvarint([]byte{0x80 | byte(kind)<<4 | byte(size&15)}, size>>4))
		b.Write(base)
		z := zlib.NewWriter(b)
		_, err := z.Write(content)
		must(t, err)
		must(t, z.Close())
		return b
	}
	delta := binary.AppendUvarint([]byte{1}, 2<<30)
	for name, p := range map[string]*bytes.Buffer{
		"blob":  pack(plumbing.BlobObject, 2<<30, nil, nil),
		"delta": pack(plumbing.REFDeltaObject, uint64(len(delta)), make([]byte, 20), delta),
	} {
		if err := checkPack(t.Context(), p, func() {}); err == nil || !strings.Contains(err.Error(), "2048 MiB, and the limit is 256 MiB") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

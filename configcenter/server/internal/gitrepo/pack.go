package gitrepo

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// maxObjectSize bounds every object of a download, since go-git reads each one
// into memory to index it. A pack of 1 MiB can hold an object of 1 GiB.
const maxObjectSize = 256 << 20

// storePack receives a pack into a temporary file in dir, and hands it to go-git
// only if all of its objects are within the limit.
func storePack(ctx context.Context, s *filesystem.Storage, dir string, pack io.Reader, alive func()) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	spool, err := os.CreateTemp(dir, "tmp_pack_")
	if err != nil {
		return err
	}
	defer os.Remove(spool.Name())
	defer spool.Close()
	received := io.TeeReader(pack, spool)
	if err := checkPack(ctx, received, alive); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, received); err != nil { // the checksum
		return err
	}
	if _, err := spool.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return packfile.UpdateObjectStorage(s, spool)
}

func checkPack(ctx context.Context, pack io.Reader, alive func()) error {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		}
		size := uint64(header.Length)
		if size <= maxObjectSize {
			var start deltaStart
			if _, _, err := scanner.NextObject(&start); err != nil {
				return err
			}
			if header.Type.IsDelta() {
				size = start.resultSize()
			}
		}
		if size > maxObjectSize {
			return fmt.Errorf("its history has a file of %d MiB, and the limit is %d MiB", size>>20, maxObjectSize>>20)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		alive()
	}
	return nil
}

// A deltaStart keeps the first bytes written to it. A delta starts with the sizes
// of its base and of its result.
type deltaStart struct {
	bytes [2 * binary.MaxVarintLen64]byte
	n     int
}

func (d *deltaStart) Write(p []byte) (int, error) {
	d.n += copy(d.bytes[d.n:], p)
	return len(p), nil
}

func (d *deltaStart) resultSize() uint64 {
	sizes := bytes.NewReader(d.bytes[:d.n])
	_, baseErr := binary.ReadUvarint(sizes)
	size, err := binary.ReadUvarint(sizes)
	if baseErr != nil || err != nil {
		return math.MaxUint64
	}
	return size
}

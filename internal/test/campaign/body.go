//go:build linux

package main

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"time"
)

var errDamaged = errors.New("the body ended without an error, but is not what was sent")

// content returns the body of a call, which either end can work out.
func content(number, size int64) io.Reader {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(number))
	return io.LimitReader(rand.NewChaCha8(seed), size)
}

// verify reads a body to its end. It returns errDamaged if the body claims to be
// whole and is not, and the read error if it breaks off.
func verify(body io.Reader, number, size int64) error {
	got, want := crc32.NewIEEE(), crc32.NewIEEE()
	n, err := io.Copy(got, body)
	if err != nil {
		return err
	}
	_, _ = io.Copy(want, content(number, size)) // neither can fail
	if n != size || got.Sum32() != want.Sum32() {
		return errDamaged
	}
	return nil
}

// throttle limits r to rate bytes a second, for as long as slow reports true.
// A rate of zero is no limit.
func throttle(r io.Reader, rate int64, slow func() bool) io.Reader {
	return &throttled{r, rate, slow}
}

type throttled struct {
	r    io.Reader
	rate int64
	slow func() bool
}

func (t *throttled) Read(p []byte) (int, error) {
	if t.rate == 0 || !t.slow() {
		return t.r.Read(p)
	}
	n, err := t.r.Read(p[:min(int64(len(p)), t.rate/10)])
	time.Sleep(time.Duration(n) * time.Second / time.Duration(t.rate))
	return n, err
}

//go:build linux

package main

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/virga/virga/internal/test/testkit"
)

func TestLinkBreaksAndHeals(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ln := testkit.Listen(t)
	l := newLink(ln.Addr().String())
	defer l.close()
	must(l.set(healthy))
	near, err := net.Dial("tcp", l.addr)
	must(err)
	defer near.Close()
	far, err := ln.Accept()
	must(err)
	defer far.Close()
	read := func(timeLimit time.Duration) (string, error) {
		must(far.SetReadDeadline(time.Now().Add(timeLimit)))
		text := make([]byte, 4)
		_, err := io.ReadFull(far, text)
		return string(text), err
	}

	must(l.set(blackHole))
	_, err = io.WriteString(near, "ping")
	must(err)
	if text, err := read(100 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("through a black hole: %q, %v", text, err)
	}
	must(l.set(healthy))
	if text, err := read(testkit.MaxWait); text != "ping" {
		t.Errorf("after healing: %q, %v", text, err)
	}
	must(l.set(cut))
	if _, err := read(testkit.MaxWait); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("after a cut: %v", err)
	}
	if _, err := net.Dial("tcp", l.addr); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dialling a cut link: %v", err)
	}
}

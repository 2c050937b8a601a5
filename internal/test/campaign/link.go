//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
)

// host is a loopback address that only this process and its children listen on.
// Outgoing connections take their ports on 127.0.0.1, so nothing else can take a
// port while the process that had it is down.
func host() string {
	pid := os.Getpid()
	return fmt.Sprintf("127.%d.%d.%d", 64+pid>>14&127, pid>>7&127, 1+pid&127)
}

var lastPort atomic.Int32

// freeAddr returns an address on host that it has not returned before.
func freeAddr() (addr string, port int) {
	for range 100 { // past that, whoever listens there will report the cause
		port = 20000 + int(lastPort.Add(1))
		addr = fmt.Sprint(host(), ":", port)
		if ln, err := net.Listen("tcp", addr); err == nil {
			_ = ln.Close()
			break
		}
	}
	return addr, port
}

// A condition is the state of a link.
type condition uint8

const (
	healthy condition = iota
	// refusing takes no new connection, like the port of a process that is down.
	refusing
	// cut also resets those that are open.
	cut
	// blackHole passes nothing and reports no error. What was sent arrives when the link
	// is healthy again, as TCP's retransmissions would.
	blackHole
)

// A link is a TCP proxy that can be broken. It starts out refusing.
type link struct {
	addr, target string
	port         int
	// hide, if set, is a word that the link corrupts wherever it appears.
	hide []byte

	mu        sync.Mutex
	changed   sync.Cond
	condition condition
	listener  net.Listener
	conns     map[*net.TCPConn]bool
	running   sync.WaitGroup
}

func newLink(target string) *link {
	l := &link{target: target, condition: refusing, conns: map[*net.TCPConn]bool{}}
	l.addr, l.port = freeAddr()
	l.changed.L = &l.mu
	return l
}

func (l *link) set(c condition) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.condition = c
	l.changed.Broadcast()
	switch open := c == healthy || c == blackHole; {
	case open && l.listener == nil:
		ln, err := net.Listen("tcp", l.addr)
		if err != nil {
			return err
		}
		l.listener = ln
		l.running.Go(func() { l.accept(ln) })
	case !open && l.listener != nil:
		_ = l.listener.Close()
		l.listener = nil
	}
	if c == cut {
		for conn := range l.conns {
			reset(conn)
		}
	}
	return nil
}

func (l *link) close() {
	_ = l.set(cut) // only listening can fail
	l.running.Wait()
}

// limitBuffers keeps the kernel from holding megabytes for conn, which would hide
// a slow reader from the process at the other end.
func limitBuffers(conn *net.TCPConn) {
	const size = 128 << 10
	_, _ = conn.SetReadBuffer(size), conn.SetWriteBuffer(size) // they fail only once conn is closed
}

func reset(conn *net.TCPConn) {
	_ = conn.SetLinger(0)
	_ = conn.Close()
}

func (l *link) accept(ln net.Listener) {
	for {
		conn, err := ln.Accept()
		if err != nil {
			return
		}
		l.running.Go(func() { l.relay(conn.(*net.TCPConn)) })
	}
}

func (l *link) relay(near *net.TCPConn) {
	defer l.track(near)()
	l.awaitPassable()
	conn, err := net.Dial("tcp", l.target)
	if err != nil {
		reset(near)
		return
	}
	far := conn.(*net.TCPConn)
	defer l.track(far)()
	var back sync.WaitGroup
	back.Go(func() { l.copy(near, far) })
	l.copy(far, near)
	back.Wait()
}

// track lets a cut reach conn, until the function returned closes it.
func (l *link) track(conn *net.TCPConn) func() {
	limitBuffers(conn)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[conn] = true
	if l.condition == cut {
		reset(conn)
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.conns, conn)
		_ = conn.Close()
	}
}

func (l *link) awaitPassable() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.condition == blackHole {
		l.changed.Wait()
	}
}

// copy passes on one direction, and the way in which it ends.
func (l *link) copy(to, from *net.TCPConn) {
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		l.awaitPassable()
		if at := bytes.Index(buffer[:n], l.hide); l.hide != nil && at >= 0 {
			buffer[at] = '_'
		}
		if n > 0 {
			_, err = to.Write(buffer[:n])
		}
		if errors.Is(err, io.EOF) {
			_ = to.CloseWrite()
			return
		} else if err != nil {
			reset(to)
			reset(from)
			return
		}
	}
}

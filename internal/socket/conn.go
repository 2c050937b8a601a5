// Package socket reads and writes TCP sockets at less cost than package net, for
// the paths where that is a good part of a request's.
package socket

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
)

// A Conn is a *net.TCPConn that behaves the same, but reads and writes with
// [ReadNow] and [WriteNow].
type Conn struct {
	*net.TCPConn
	Raw              syscall.RawConn
	reading, writing transfer
}

// A transfer holds the arguments and results of step, which is made once because
// a closure for each call would be allocated.
type transfer struct {
	sync.Mutex
	step func(fd uintptr) (done bool)
	p    []byte
	n    int
	err  error
}

// Wrap takes over tcp, which must be open.
func Wrap(tcp *net.TCPConn) *Conn {
	c := &Conn{TCPConn: tcp}
	c.Raw, _ = tcp.SyscallConn() // fails only for a zero TCPConn
	r, w := &c.reading, &c.writing
	r.step = func(fd uintptr) bool {
		r.n, r.err = ReadNow(fd, r.p)
		return r.n > 0 || r.err != nil
	}
	w.step = func(fd uintptr) bool {
		for n := 1; n > 0 && w.n < len(w.p); w.n += n {
			n, w.err = WriteNow(fd, w.p[w.n:])
		}
		return w.n == len(w.p) || w.err != nil
	}
	return c
}

func (c *Conn) Read(p []byte) (int, error) { return c.run("read", &c.reading, syscall.RawConn.Read, p) }

func (c *Conn) Write(p []byte) (int, error) {
	return c.run("write", &c.writing, syscall.RawConn.Write, p)
}

func (c *Conn) run(op string, t *transfer, await func(syscall.RawConn, func(uintptr) bool) error, p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	t.Lock()
	defer t.Unlock()
	t.p, t.n, t.err = p, 0, nil
	err := await(c.Raw, t.step)
	if t.p = nil; err != nil {
		if opErr, ok := errors.AsType[*net.OpError](err); ok {
			opErr.Op = op
		}
		return t.n, err
	}
	if t.err == nil || t.err == io.EOF { //nolint:errorlint // ReadNow's own
		return t.n, t.err
	}
	return t.n, &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: t.err}
}

// Listener returns ln, with a [Conn] for each TCP connection where that is
// [Supported].
func Listener(ln net.Listener) net.Listener { return listener{ln} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if tcp, ok := c.(*net.TCPConn); ok && Supported {
		return Wrap(tcp), nil
	}
	return c, err
}

// Package socket reads and writes TCP sockets with less overhead than package net, for
// the paths where that overhead is a large part of a request's cost.
package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// A Conn is a *net.TCPConn that behaves the same, but reads and writes with
// [ReadNow] and [WriteNow], and moves its deadlines more cheaply.
type Conn struct {
	tcpStream
	raw              syscall.RawConn
	reading, writing transfer
	unread           []byte // guarded by reading
}

// A Stream is a [Conn], or a TLS connection over one.
type Stream interface {
	net.Conn
	CloseWrite() error
}

// tcpStream hides the writev of a TCPConn, which would fail when the timer of a deadline
// fires early.
type tcpStream interface {
	Stream
	io.ReaderFrom
	CloseRead() error
	SetLinger(seconds int) error
}

// A transfer holds the arguments and results of step, which is made once because
// a closure for each call would be allocated.
type transfer struct {
	op       string
	await    func(step func(fd uintptr) (done bool)) error
	deadline deadline

	sync.Mutex
	step func(fd uintptr) (done bool)
	p    []byte
	n    int
	err  error
}

// Wrap takes over tcp, which must be open and have no deadline.
func Wrap(tcp *net.TCPConn) *Conn {
	c := &Conn{tcpStream: tcp}
	c.raw, _ = tcp.SyscallConn() // fails only for a zero TCPConn
	r, w := &c.reading, &c.writing
	r.op, r.await, r.deadline.arm = "read", c.raw.Read, tcp.SetReadDeadline
	w.op, w.await, w.deadline.arm = "write", c.raw.Write, tcp.SetWriteDeadline
	r.step = func(fd uintptr) bool {
		if len(c.unread) > 0 {
			r.n = copy(r.p, c.unread)
			c.unread = c.unread[r.n:]
			if len(c.unread) == 0 {
				c.unread = nil
			}
			return true
		}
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

// Unread makes the next reads return p, and takes ownership of it.
func (c *Conn) Unread(p []byte) {
	c.reading.Lock()
	defer c.reading.Unlock()
	c.unread = p
}

func (c *Conn) Read(p []byte) (int, error)  { return c.run(&c.reading, p) }
func (c *Conn) Write(p []byte) (int, error) { return c.run(&c.writing, p) }

// Await calls step, and again whenever there may be something to read, until it
// is done or the read deadline passes.
func (c *Conn) Await(step func(fd uintptr) (done bool)) error { return c.reading.repeat(step) }

// Control calls f with the descriptor, unless the connection is closed.
func (c *Conn) Control(f func(fd uintptr)) error { return c.raw.Control(f) }

func (t *transfer) repeat(step func(fd uintptr) bool) error {
	for {
		if err := t.await(step); err == nil || !errors.Is(err, os.ErrDeadlineExceeded) || !t.deadline.renew() {
			return err
		}
	}
}

func (c *Conn) run(t *transfer, p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	t.Lock()
	defer t.Unlock()
	t.p, t.n, t.err = p, 0, nil
	err := t.repeat(t.step)
	t.p = nil
	if err != nil {
		if opErr, ok := errors.AsType[*net.OpError](err); ok {
			opErr.Op = t.op
		}
		return t.n, err
	}
	if t.err == nil || t.err == io.EOF { //nolint:errorlint // ReadNow's own
		return t.n, t.err
	}
	return t.n, &net.OpError{Op: t.op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: t.err}
}

// SetReadDeadline implements [net.Conn].
func (c *Conn) SetReadDeadline(t time.Time) error { return c.reading.deadline.set(t) }

// SetWriteDeadline implements [net.Conn].
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.writing.deadline.set(t) }

// SetDeadline implements [net.Conn].
func (c *Conn) SetDeadline(t time.Time) error {
	if err := c.SetReadDeadline(t); err != nil {
		return err
	}
	return c.SetWriteDeadline(t)
}

// ReadFrom lets the kernel send a file.
func (c *Conn) ReadFrom(r io.Reader) (int64, error) {
	c.writing.deadline.makeExact()
	return c.tcpStream.ReadFrom(r)
}

// WriteTo goes through Read, which the TCPConn's would not.
func (c *Conn) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, struct{ io.Reader }{c}) }

// SyscallConn implements [syscall.Conn].
func (c *Conn) SyscallConn() (syscall.RawConn, error) {
	c.reading.deadline.makeExact()
	c.writing.deadline.makeExact()
	return c.raw, nil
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

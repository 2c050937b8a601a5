package dev

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/virga/virga/configcenter"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/internal/timing"
)

// placeDoors opens a door on each port that p's configuration names, closes the
// others, and reports whether that changed anything.
func (s *supervisor) placeDoors(ctx context.Context, p *process) (moved bool) {
	keys := s.wiring.Keys()
	for _, key := range serverkeys.PortKeys() {
		delete(keys, key)
	}
	snapshot, err := configcenter.Read(ctx, configcenter.Options{Name: p.name(), Dir: s.dir, Args: s.keys, Environ: s.environWith(keys)})
	if err != nil {
		return false // the service says why, and keeps what it had
	}
	own, management, err := serverkeys.NamedPorts(snapshot)
	if err != nil {
		s.log.trouble(s.label, "%v", err)
		return false
	}
	p.port = own
	wanted := slices.DeleteFunc(slices.Compact([]int{own, management}), func(port int) bool { return port == 0 })

	before := s.doors
	s.doors = map[int]*door{}
	for _, port := range wanted {
		d, tried := before[port]
		delete(before, port)
		if d == nil {
			if d, err = openDoor(port, s.address); err != nil && !tried {
				s.log.trouble(s.label, "it does without port %d, which its configuration names: %v", port, errors.Unwrap(err))
			}
			moved = moved || d != nil
		}
		s.doors[port] = d
	}
	for _, d := range before {
		moved = moved || d != nil
		d.close()
	}
	return moved
}

func (s *supervisor) address() string { return s.current.Load().listed.Addr() }

// A door holds a fixed port on a service's behalf, and passes each connection
// on to its current process. That lets the next process start while the last
// still runs. The methods of a nil door do nothing.
type door struct {
	listener net.Listener
	cut      context.CancelFunc
	running  sync.WaitGroup
}

func openDoor(port int, target func() string) (*door, error) {
	ln, err := net.Listen("tcp", net.JoinHostPort(serverkeys.Loopback, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	ctx, cut := context.WithCancel(context.Background())
	d := &door{listener: ln, cut: cut}
	d.running.Go(func() {
		for {
			conn, err := ln.Accept()
			if err == nil {
				d.running.Go(func() { relay(ctx, conn.(*net.TCPConn), target) })
			} else if errors.Is(err, net.ErrClosed) || !timing.Sleep(ctx, pollInterval) {
				return
			}
		}
	})
	return d, nil
}

func relay(ctx context.Context, caller *net.TCPConn, target func() string) {
	defer caller.Close()
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "tcp", target())
	if err != nil { // it may just have been replaced
		if conn, err = dialer.DialContext(ctx, "tcp", target()); err != nil {
			return
		}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _, _ = caller.Close(), conn.Close() })()

	pass := func(to, from *net.TCPConn) {
		_, _ = io.Copy(to, from) // however it ends, the other side must hear
		_ = to.CloseWrite()
	}
	var sending sync.WaitGroup
	sending.Go(func() { pass(conn.(*net.TCPConn), caller) })
	pass(caller, conn.(*net.TCPConn))
	sending.Wait()
}

func (d *door) stopAccepting() {
	if d != nil {
		_ = d.listener.Close()
	}
}

func (d *door) close() {
	if d != nil {
		d.stopAccepting()
		d.cut()
		d.running.Wait()
	}
}

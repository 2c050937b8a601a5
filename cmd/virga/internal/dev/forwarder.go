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

// updateForwarders opens a forwarder on each port that p's configuration names,
// closes the others, and reports whether that changed anything.
func (s *supervisor) updateForwarders(ctx context.Context, p *process) (changed bool) {
	keys := s.wiring.Keys()
	for _, key := range serverkeys.PortKeys() {
		delete(keys, key)
	}
	snapshot, err := configcenter.Read(ctx, configcenter.Options{Name: p.name(), Dir: s.dir, Args: s.keys, Environ: s.environWith(keys)})
	if err != nil {
		return false // the service logs the error and keeps its previous configuration
	}
	own, management, err := serverkeys.NamedPorts(snapshot)
	if err != nil {
		s.log.errorf(s.label, "%v", err)
		return false
	}
	p.port = own
	wanted := slices.DeleteFunc(slices.Compact([]int{own, management}), func(port int) bool { return port == 0 })

	before := s.forwarders
	s.forwarders = map[int]*forwarder{}
	for _, port := range wanted {
		fw, tried := before[port]
		delete(before, port)
		if fw == nil {
			fw, err = openForwarder(port, s.address)
			if err != nil && !tried {
				s.log.errorf(s.label, "it does without port %d, which its configuration names: %v", port, errors.Unwrap(err))
			}
			changed = changed || fw != nil
		}
		s.forwarders[port] = fw
	}
	for _, fw := range before {
		changed = changed || fw != nil
		fw.close()
	}
	return changed
}

func (s *supervisor) address() string { return s.current.Load().listed.Addr() }

// A forwarder listens on a fixed port for a service, and forwards each
// connection to the service's current process. A new process can therefore start
// while the old one still runs. The methods of a nil forwarder do nothing.
type forwarder struct {
	listener net.Listener
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

func openForwarder(port int, target func() string) (*forwarder, error) {
	ln, err := net.Listen("tcp", net.JoinHostPort(serverkeys.Loopback, strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	fw := &forwarder{listener: ln, cancel: cancel}
	fw.running.Go(func() {
		for {
			conn, err := ln.Accept()
			if err == nil {
				fw.running.Go(func() { relay(ctx, conn.(*net.TCPConn), target) })
			} else if errors.Is(err, net.ErrClosed) || !timing.Sleep(ctx, pollInterval) {
				return
			}
		}
	})
	return fw, nil
}

func relay(ctx context.Context, caller *net.TCPConn, target func() string) {
	defer caller.Close()
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "tcp", target())
	if err != nil { // the process may have just been replaced
		if conn, err = dialer.DialContext(ctx, "tcp", target()); err != nil {
			return
		}
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _, _ = caller.Close(), conn.Close() })()

	pass := func(to, from *net.TCPConn) {
		_, _ = io.Copy(to, from) // the other side must see EOF, even after an error
		_ = to.CloseWrite()
	}
	var sending sync.WaitGroup
	sending.Go(func() { pass(conn.(*net.TCPConn), caller) })
	pass(caller, conn.(*net.TCPConn))
	sending.Wait()
}

func (fw *forwarder) stopAccepting() {
	if fw != nil {
		_ = fw.listener.Close()
	}
}

func (fw *forwarder) close() {
	if fw != nil {
		fw.stopAccepting()
		fw.cancel()
		fw.running.Wait()
	}
}

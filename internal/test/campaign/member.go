//go:build linux

package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/virga/virga/internal/platform/proc"
)

// maxWait bounds each wait that is not itself under test.
const maxWait = 2 * time.Minute

// A member is one process of the fleet, through all its restarts. One goroutine
// uses it at a time.
type member struct {
	fleet *fleet
	part  part
	name  string
	addr  string
	port  int
	keys  []string
	// links holds the links from this member to each part. For a service, the entry of
	// its own part holds the link to it.
	links map[part][]*link
	// agent is the Consul server that a service talks to.
	agent *member
	// isConsul marks the one kind of member that is not virga.
	isConsul bool

	process *proc.Process
	ending  *atomic.Bool // this run of the process is meant to end
	usages  chan usage
}

func (m *member) String() string { return m.name }

// inboundLink returns the link whose address a service registers, or nil.
func (m *member) inboundLink() *link {
	if m.part != shop && m.part != users {
		return nil
	}
	return m.links[m.part][0]
}

func (m *member) setInbound(c condition) error {
	if l := m.inboundLink(); l != nil {
		return l.set(c)
	}
	return nil
}

// start returns once the process listens, or for Consul has been started.
func (m *member) start(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	var p *proc.Process
	if m.isConsul {
		p, err = proc.Launch(m.name, m.command("consul", m.keys), m.read)
	} else {
		p, err = proc.Start(ctx, m.name, m.command(m.fleet.program, m.arguments()), m.read)
	}
	if err != nil {
		return err
	}
	ending := new(atomic.Bool)
	m.process, m.ending = p, ending
	m.fleet.watching.Go(func() {
		if err := p.Failure(); !ending.Load() {
			m.fleet.abort(err)
		}
	})
	return m.setInbound(healthy)
}

func (m *member) command(program string, args []string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = m.fleet.dir
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0 halt_on_error=1", "TMPDIR=" + m.fleet.dir}
	if !m.fleet.plain {
		cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+certFile)
	}
	// A frozen child cannot notice that its parent has gone, so the kernel ends it.
	// In a group of its own, it does not get the terminal's interrupt.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	return cmd
}

// read handles a line of the process's output.
func (m *member) read(line proc.Line) {
	var fields struct {
		Number int64
		Usage  usage
	}
	switch line.Message {
	case runMessage, takenMessage, damagedMessage:
		_ = json.Unmarshal([]byte(line.Raw), &fields) // a bad line leaves its call missing
		m.fleet.ledger.add(line.Message, fields.Number, m)
	case usageMessage:
		_ = json.Unmarshal([]byte(line.Raw), &fields) // measure's own
		select {
		case m.usages <- fields.Usage:
		default:
		}
	case "stopped": // the link must not accept for a port that no longer does
		_ = m.setInbound(refusing)
		fallthrough
	default:
		m.fleet.log.Printf("%-18s %s", m.name, strings.TrimSpace(line.Raw))
	}
}

func (m *member) signal(sig os.Signal) error { return m.process.Signal(sig) }

// kill ends the process at once, frozen or not.
func (m *member) kill() {
	if m.process != nil {
		m.ending.Store(true)
		m.process.Kill()
		_ = m.setInbound(refusing)
	}
}

// stop ends the process as a deployment would.
func (m *member) stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	m.ending.Store(true)
	err := m.process.Stop(ctx)
	_ = m.setInbound(refusing)
	if m.isConsul {
		return nil // a server that stops without leaving its cluster exits 1
	}
	return err
}

// sleep waits for d, and returns why not if ctx ends first.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

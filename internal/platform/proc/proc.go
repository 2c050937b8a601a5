// Package proc runs virga services as child processes and reads their logs.
package proc

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// JSONLog is the flag that makes a service log in the form that Start reads.
const JSONLog = "--logging.structured.format.console=json"

const (
	maxLine   = 1 << 20 // a longer line is split
	tailLines = 20
)

// A Line is one line of a child's output. Only Raw is set unless it is JSON.
type Line struct {
	Raw     string    `json:"-"`
	Time    time.Time `json:"time"`
	Level   string    `json:"level"`
	Message string    `json:"msg"`
	Address string    `json:"address"`
}

// A Process is a child that has been started.
type Process struct {
	// Addr is the host:port on which it listens.
	Addr string

	name      string
	cmd       *exec.Cmd
	listening chan string
	done      chan struct{}
	err       error // set before done is closed

	mu   sync.Mutex
	tail []string // its last lines that were no log records
}

// Start runs cmd, whose arguments include JSONLog, and returns once it listens.
// onLine, if not nil, gets each line that it prints. The child's standard input
// stays open for as long as this process lives, so that it can watch for the end.
//
// ctx bounds only the start. The caller must Stop or Kill the result.
func Start(ctx context.Context, name string, cmd *exec.Cmd, onLine func(Line)) (*Process, error) {
	p, err := Launch(name, cmd, onLine)
	if err != nil {
		return nil, err
	}
	select {
	case p.Addr = <-p.listening:
		return p, nil
	case <-p.done:
		return nil, p.Failure()
	case <-ctx.Done():
		p.Kill()
		return nil, fmt.Errorf("start %s: %w", name, ctx.Err())
	}
}

// Launch is Start for any program: it waits for nothing, and leaves Addr empty.
func Launch(name string, cmd *exec.Cmd, onLine func(Line)) (*Process, error) {
	output, input := io.Pipe()
	cmd.Stdout, cmd.Stderr = input, input
	cmd.WaitDelay = time.Second // a grandchild may hold the pipe open
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}

	p := &Process{name: name, cmd: cmd, listening: make(chan string, 1), done: make(chan struct{})}
	go func() {
		var reading sync.WaitGroup
		reading.Go(func() { p.read(output, onLine) })
		p.err = cmd.Wait()
		_ = input.Close()
		reading.Wait()
		close(p.done)
	}()
	return p, nil
}

func (p *Process) read(output io.Reader, onLine func(Line)) {
	lines := bufio.NewReaderSize(output, maxLine)
	for announced := false; ; {
		text, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		var line Line
		if json.Unmarshal(text, &line) != nil || line.Message == "" {
			line = Line{}
			p.mu.Lock()
			p.tail = append(p.tail[max(0, len(p.tail)-tailLines+1):], string(text))
			p.mu.Unlock()
		}
		line.Raw = string(text)
		if onLine != nil {
			onLine(line)
		}
		if line.Message == "listening" && !announced {
			announced = true
			p.listening <- line.Address
		}
	}
}

// URL returns the process's base URL, for plain HTTP.
func (p *Process) URL() string { return "http://" + p.Addr }

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed when the process has ended and all its output has been read.
func (p *Process) Done() <-chan struct{} { return p.done }

// Failure waits for the process to end, and describes that as unexpected, in
// the process's own last words if it had any.
func (p *Process) Failure() error {
	<-p.done
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.tail) == 0 {
		return fmt.Errorf("%s ended: %s", p.name, p.cmd.ProcessState)
	}
	return fmt.Errorf("%s: %s", p.name, strings.TrimPrefix(strings.Join(p.tail, "\n"), p.name+": "))
}

// Signal sends the process a signal.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Stop asks the process to shut down and waits for it, killing it if ctx ends
// first or the system has no such request. It returns nil after a clean exit.
func (p *Process) Stop(ctx context.Context) error {
	if p.Signal(syscall.SIGTERM) == nil {
		select {
		case <-p.done:
		case <-ctx.Done():
		}
	}
	p.Kill()
	if p.err != nil {
		return p.Failure()
	}
	return nil
}

// Kill ends the process at once, if it still runs, and waits for it.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.done
}

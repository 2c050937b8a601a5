//go:build unix

package dev

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// janitorScript reads lists of process groups. Its input closes when virga
// exits, even on SIGKILL. It then kills the groups in the last list and removes
// $1.
const janitorScript = `trap '' HUP INT TERM
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }`

// A janitor is a process that cleans up after this one exits, for any reason.
type janitor struct {
	cmd *exec.Cmd

	mu     sync.Mutex
	input  io.WriteCloser
	groups []string
}

func startJanitor(temp string) (_ *janitor, err error) {
	j := &janitor{cmd: exec.Command("/bin/sh", "-c", janitorScript, "janitor", temp)}
	j.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that the terminal's signals do not reach it
	if j.input, err = j.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	return j, j.cmd.Start()
}

// adopt tracks a child that was started with childAttributes. Call release after
// the child exits, to kill any processes that it left running.
func (j *janitor) adopt(pid int) (release func()) {
	group := strconv.Itoa(pid)
	j.update(func() { j.groups = append(j.groups, group) })
	return func() {
		_ = syscall.Kill(-pid, syscall.SIGKILL) // the group is usually empty
		j.update(func() { j.groups = slices.DeleteFunc(j.groups, func(g string) bool { return g == group }) })
	}
}

func (j *janitor) update(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	_, _ = fmt.Fprintln(j.input, strings.Join(j.groups, " ")) // a graceful shutdown does not need the janitor
}

func (j *janitor) close() {
	_ = j.input.Close()
	_ = j.cmd.Wait()
}

// childAttributes gives a child a process group of its own, so that Ctrl-C
// reaches only virga, which then stops things in order.
func childAttributes() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(attributes)
	return attributes
}

func interrupt(p *os.Process) error { return p.Signal(syscall.SIGTERM) }

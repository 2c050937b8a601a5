package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/platform/proc"
)

const (
	startTimeout    = 30 * time.Second
	registerTimeout = 10 * time.Second
	stopTimeout     = time.Second
)

// Options say how to start the demo's processes. All but Keys are required.
type Options struct {
	// Child is the command line that, followed by a name and keys, runs the
	// registry or one of the shop's services.
	Child []string
	// Keys are the user's --key=value flags, which override the demo's own.
	Keys []string
	// Warn receives the calling service's warnings about Keys, possibly more than
	// once.
	Warn func(string)
}

// A child describes a process to start.
type child struct {
	name  string
	flags []string
	// awaitRegistration means that the start is complete only once it has registered.
	awaitRegistration bool
	onLine            func(proc.Line) // may be nil
}

// spawn starts c and waits until it listens. The caller must stop the result.
func (o Options) spawn(ctx context.Context, c child) (*proc.Process, error) {
	args := slices.Concat(o.Child[1:], []string{c.name}, c.flags, []string{proc.JSONLog})
	starting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	registered := make(chan error, 1)
	p, err := proc.Start(starting, c.name, exec.Command(o.Child[0], args...), func(line proc.Line) {
		switch warning := keyWarning(line, o.Keys); {
		case warning != "" && c.name == Caller:
			o.Warn(warning)
		case len(registered) > 0: // only the first attempt to register counts
		case line.Message == "registered":
			registered <- nil
		case strings.HasPrefix(line.Message, "cannot register"):
			registered <- fmt.Errorf("%s cannot register: %s", c.name, attributesOf(line).Error)
		}
		if c.onLine != nil {
			c.onLine(line)
		}
	})
	if err != nil || !c.awaitRegistration {
		return p, err
	}
	select {
	case err = <-registered:
	case <-p.Done():
		err = p.Failure()
	case <-time.After(registerTimeout):
		err = fmt.Errorf("%s did not register within %v", c.name, registerTimeout)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		stop(p)
		return nil, err
	}
	return p, nil
}

func stop(p *proc.Process) {
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	_ = p.Stop(ctx) // the results are complete, so the exit status does not matter
}

// keyWarning returns the warning in line if it is about one of the user's keys,
// and "" otherwise.
func keyWarning(line proc.Line, given []string) string {
	if line.Level != "WARN" {
		return ""
	}
	key := attributesOf(line).Key
	if !slices.ContainsFunc(given, func(arg string) bool { return strings.HasPrefix(arg, "--"+key+"=") }) {
		return ""
	}
	return strings.TrimSuffix(key+": "+line.Message+"; "+attributesOf(line).Fix, "; ")
}

func attributesOf(line proc.Line) (attributes struct{ Key, Fix, Error string }) {
	_ = json.Unmarshal([]byte(line.Raw), &attributes) // a line with a message is JSON
	return attributes
}

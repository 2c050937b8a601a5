package demo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/virga/virga/internal/platform/proc"
)

const registerTimeout = 10 * time.Second

// A registration reads the result of a child's first registration attempt from
// its log.
type registration struct {
	name    string
	outcome chan error
}

func newRegistration(name string) registration { return registration{name, make(chan error, 1)} }

func (r registration) readLine(line proc.Line) {
	var err error
	switch {
	case strings.HasPrefix(line.Message, "cannot register"):
		err = fmt.Errorf("%s cannot register: %s", r.name, attributesOf(line).Error)
	case line.Message != "registered":
		return
	}
	select {
	case r.outcome <- err:
	default:
	}
}

func (r registration) wait(ctx context.Context) error {
	select {
	case err := <-r.outcome:
		return err
	case <-time.After(registerTimeout):
		return fmt.Errorf("%s did not register within %v", r.name, registerTimeout)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

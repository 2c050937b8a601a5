//go:build !linux

package kubetest

import (
	"errors"
	"syscall"
)

var errNotLinux = errors.New("only Linux has network namespaces")

func runInSandbox() (int, error) { return 0, errNotLinux }

func furnishSandbox() error { return errNotLinux }

func diesWithParent() *syscall.SysProcAttr { return nil }

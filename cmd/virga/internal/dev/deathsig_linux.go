package dev

import "syscall"

// dieWithParent covers the moment before the janitor hears of a child.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }

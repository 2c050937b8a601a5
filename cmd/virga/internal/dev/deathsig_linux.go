package dev

import "syscall"

// dieWithParent has the kernel kill a child if virga exits before the janitor
// knows of that child.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }

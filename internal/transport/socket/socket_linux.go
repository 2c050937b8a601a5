//go:build !race && !msan && !asan

package socket

import (
	"syscall"
	"unsafe"
)

// These calls never block, so they bypass the scheduler. Otherwise it would hand the
// processor to another thread whenever the kernel ran the woken peer first, and take it
// back a moment later. The sanitizers need the ordinary calls.

func sysRead(fd uintptr, p []byte) (int, error) { return rawCall(syscall.SYS_READ, fd, p) }

func sysWrite(fd uintptr, p []byte) (int, error) { return rawCall(syscall.SYS_WRITE, fd, p) }

func rawCall(call, fd uintptr, p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

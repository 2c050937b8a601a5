//go:build !race && !msan && !asan

package socket

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls never block, so they bypass the scheduler. Otherwise it would hand the
// processor to another thread whenever the kernel ran the woken peer first, and take it
// back a moment later. The sanitizers need the ordinary calls.
//
// Unlike read and write, recvfrom and sendto do not pass through the kernel's file layer.

func sysRead(fd uintptr, p []byte) (int, error) { return rawCall(unix.SYS_RECVFROM, fd, p) }

func sysWrite(fd uintptr, p []byte) (int, error) { return rawCall(unix.SYS_SENDTO, fd, p) }

func rawCall(call, fd uintptr, p []byte) (int, error) {
	n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), 0, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

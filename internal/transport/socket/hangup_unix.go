//go:build unix && !linux

package socket

import "syscall"

// hungUp sees the end of the input only if nothing is unread before it.
func hungUp(fd uintptr) bool {
	n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK)
	return n == 0 && err == nil || err == syscall.ECONNRESET //nolint:errorlint // a bare Errno
}

//go:build unix

package client

import (
	"io"
	"os"
	"syscall"
)

// directSockets says whether a socket can be read and written without waiting.
const directSockets = true

// readNow reads what a socket has. It returns 0 and no error if that is nothing.
func readNow(fd uintptr, p []byte) (int, error) {
	n, err := sysRead(fd, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return max(n, 0), realError("read", err)
}

// writeNow writes as much of p as the socket's buffer takes.
func writeNow(fd uintptr, p []byte) (int, error) {
	n, err := sysWrite(fd, p)
	return max(n, 0), realError("write", err)
}

// realError has no EINTR to expect, since a call that never sleeps is never
// interrupted.
func realError(call string, err error) error {
	if err == syscall.EAGAIN { //nolint:errorlint // a bare Errno
		return nil
	}
	return os.NewSyscallError(call, err)
}

//go:build unix

package socket

import (
	"io"
	"os"
	"syscall"
)

// Supported says whether a socket can be read and written without waiting.
const Supported = true

// ReadNow reads from a socket without blocking. It returns 0 and no error if there is
// nothing to read.
func ReadNow(fd uintptr, p []byte) (int, error) {
	n, err := sysRead(fd, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return max(n, 0), realError("read", err)
}

// WriteNow writes as much of p as the socket's buffer takes.
func WriteNow(fd uintptr, p []byte) (int, error) {
	n, err := sysWrite(fd, p)
	return max(n, 0), realError("write", err)
}

// realError returns nil for EAGAIN. It need not handle EINTR, since a call that never
// sleeps is never interrupted.
func realError(call string, err error) error {
	if err == syscall.EAGAIN { //nolint:errorlint // a bare Errno
		return nil
	}
	return os.NewSyscallError(call, err)
}

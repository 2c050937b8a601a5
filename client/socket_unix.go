//go:build unix

package client

import (
	"os"
	"syscall"
)

// directSockets says whether a socket can be read and written without waiting.
const directSockets = true

// quiet reports whether a socket is open and has nothing to read. If it is not,
// it is of no further use.
func quiet(fd uintptr) bool {
	var b [1]byte
	_, err := syscall.Read(int(fd), b[:])
	return err == syscall.EAGAIN //nolint:errorlint // a bare Errno
}

// writeNow writes as much of p as the socket's buffer takes.
func writeNow(fd uintptr, p []byte) (int, error) {
	switch n, err := syscall.Write(int(fd), p); err { //nolint:errorlint // a bare Errno
	case nil:
		return n, nil
	case syscall.EAGAIN, syscall.EINTR:
		return 0, nil
	default:
		return 0, os.NewSyscallError("write", err)
	}
}

package socket

import "golang.org/x/sys/unix"

// hungUp sees the end of the input even behind what is still unread.
func hungUp(fd uintptr) bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
	return err == nil && n > 0
}

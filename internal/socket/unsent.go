//go:build linux || darwin

package socket

import "golang.org/x/sys/unix"

// maxUnsent is how much the kernel queues beyond what is in flight. The default
// is the whole send buffer, of several megabytes, which a client that reads
// nothing would be given time for, and would keep in memory.
const maxUnsent = 256 << 10

func limitUnsent(fd uintptr) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) // the connection works without it
}

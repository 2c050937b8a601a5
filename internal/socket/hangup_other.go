//go:build !linux

package socket

const seesHangUps = false

func hungUp(uintptr) bool { return false }

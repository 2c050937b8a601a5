//go:build !linux && !darwin

package socket

func limitUnsent(uintptr) {}

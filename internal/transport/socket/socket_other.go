//go:build !unix

package socket

import "errors"

// Supported is false, so ReadNow and WriteNow must not be used.
const Supported = false

// ReadNow fails.
func ReadNow(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

// WriteNow fails.
func WriteNow(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

func hungUp(uintptr) bool { return false }

//go:build !unix

package client

import "errors"

// directSockets is false, so net/http's Transport carries every request.
const directSockets = false

func readNow(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

func writeNow(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

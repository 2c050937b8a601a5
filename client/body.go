package client

import (
	"errors"
	"io"
	"time"
)

func (a *attempt) Read(p []byte) (int, error) {
	n, err := a.body.Read(p)
	// A streamed request may still be on its way when its response has ended.
	if err != nil && a.upload == nil {
		a.release()
	}
	return n, err
}

// Buffered returns how many bytes of the body arrived with the headers, or zero if that
// is unknown.
func (a *attempt) Buffered() int {
	if body, ok := a.body.(interface{ Buffered() int }); ok {
		return body.Buffered()
	}
	return 0
}

func (a *attempt) Close() (err error) {
	if a.body != nil {
		err = a.body.Close()
	}
	a.release()
	return err
}

// keep has the attempt release its command when its body has been read or closed. a
// may be nil.
func (a *attempt) keep(releaseCommand func()) {
	if a != nil {
		a.releaseCommand = releaseCommand
	}
	if a == nil || a.released.Load() {
		releaseCommand()
	}
}

func (a *attempt) release() {
	if !a.released.CompareAndSwap(false, true) {
		return
	}
	a.try.Release()
	if a.releaseCommand != nil {
		a.releaseCommand()
	}
}

// Discard closes a response that nobody will see. It first reads a short body
// that is already here, so that the connection can be used again.
func (a *attempt) Discard() {
	if a.released.Load() {
		return
	}
	giveUp := time.AfterFunc(2*time.Millisecond, func() { _ = a.Close() })
	_, _ = io.CopyN(io.Discard, a, 4<<10)
	giveUp.Stop()
	_ = a.Close()
}

// upgraded is the body of a 101 response, which is a connection.
type upgraded struct{ attempt *attempt }

func (u upgraded) Read(p []byte) (int, error) { return u.attempt.body.Read(p) }
func (u upgraded) Close() error               { return u.attempt.Close() }

func (u upgraded) Write(p []byte) (int, error) {
	if w, ok := u.attempt.body.(io.Writer); ok {
		return w.Write(p)
	}
	return 0, errors.ErrUnsupported
}

func (u upgraded) CloseWrite() error {
	if w, ok := u.attempt.body.(interface{ CloseWrite() error }); ok {
		return w.CloseWrite()
	}
	return errors.ErrUnsupported
}

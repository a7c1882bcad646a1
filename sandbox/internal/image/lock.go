package image

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A lock is one byte of a file. It belongs to the open file, and so ends with its process.
// The order is useLock, then buildLock or namesLock.
type lock int64

const (
	// namesLock, on the cache's file, is held to change the names.
	namesLock lock = 0

	// useLock, on a slot's file, is shared to run or to pull the image, and held to remove it.
	useLock lock = 0

	// buildLock, on the same, is held to unpack the image.
	buildLock lock = 1
)

var errTaken = errors.New("the lock is taken")

// try takes unix.F_RDLCK or unix.F_WRLCK.
func (l lock) try(f *os.File, kind int16) error {
	switch err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: int64(l), Len: 1}); err {
	case nil:
		return nil
	case unix.EAGAIN, unix.EACCES:
		return errTaken
	case unix.EBADF: // See lockSlot.
		return &os.PathError{Op: "lock", Path: f.Name(), Err: unix.EROFS}
	default:
		return &os.PathError{Op: "lock", Path: f.Name(), Err: err}
	}
}

// wait polls, as a context cannot end the host's own wait.
func (l lock) wait(ctx context.Context, f *os.File, kind int16) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		if err := l.try(f, kind); err != errTaken {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// drop precedes a close, which does nothing while a child that has yet to exec shares the file.
func (l lock) drop(f *os.File) { _ = l.try(f, unix.F_UNLCK) }

// taken reports whether another open file has the lock in any way.
func (l lock) taken(f *os.File) bool {
	probe := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(l), Len: 1}
	return unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &probe) == nil && probe.Type != unix.F_UNLCK
}

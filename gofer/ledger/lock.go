package ledger

import "golang.org/x/sys/unix"

// A Lock is one byte of a workspace's lock file. It belongs to the open file, so it
// ends with the process that holds it.
type Lock int64

const (
	// UserLock is held by the command that uses the workspace.
	UserLock Lock = iota

	// WriterLock is held by whoever may write the ledger. A gofer outlives its
	// command by a moment, so this one is waited for.
	WriterLock

	// OpenLock is held, beside UserLock, by a sandbox that lets readers in while it lives.
	OpenLock
)

func (l Lock) control(fd, command int, kind int16) (unix.Flock_t, error) {
	for {
		lock := unix.Flock_t{Type: kind, Start: int64(l), Len: 1}
		if err := unix.FcntlFlock(uintptr(fd), command, &lock); err != unix.EINTR {
			return lock, err
		}
	}
}

// Try takes the lock, or fails with unix.EAGAIN.
func (l Lock) Try(fd int) error {
	_, err := l.control(fd, unix.F_OFD_SETLK, unix.F_WRLCK)
	return err
}

// Share is Try for one of several readers.
func (l Lock) Share(fd int) error {
	_, err := l.control(fd, unix.F_OFD_SETLK, unix.F_RDLCK)
	return err
}

// Wait takes the lock once it is free.
func (l Lock) Wait(fd int) error {
	_, err := l.control(fd, unix.F_OFD_SETLKW, unix.F_WRLCK)
	return err
}

// Drop gives the lock back.
func (l Lock) Drop(fd int) error {
	_, err := l.control(fd, unix.F_OFD_SETLK, unix.F_UNLCK)
	return err
}

// Release gives every lock back. Closing the file would not, while a child that another
// thread has forked has yet to exec.
func Release(fd int) {
	_ = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}) // Closing follows.
}

// Taken reports whether another holds the lock, without getting in anyone's way.
func (l Lock) Taken(fd int) bool {
	lock, err := l.control(fd, unix.F_OFD_GETLK, unix.F_WRLCK)
	return err == nil && lock.Type != unix.F_UNLCK
}

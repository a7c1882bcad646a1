package vfs

import "golang.org/x/sys/unix"

// An Attempt is a change that a caller tried to make.
type Attempt uint8

// The attempts. Those from AddFile on are made on a name in a directory.
const (
	WriteFile Attempt = iota
	AlterFile
	AddFile
	AddFolder
	RemoveName
	RenameName
)

// A Witness is an Inode that hears of the changes that a read-only mount kept from it.
type Witness interface {
	// Refused may be called with the lock on the directory's names held.
	Refused(what Attempt, name string)
}

// checkWritable fails on a read-only mount.
func (l Location) checkWritable() error {
	if l.MountFlags().Has(ReadOnly) {
		return unix.EROFS
	}
	return nil
}

// attempt is checkWritable for a caller that means to make the change, and does not only ask.
func (l Location) attempt(what Attempt, name string) error {
	return l.witness(l.checkWritable(), what, name)
}

// witness returns the result of a check.
func (l Location) witness(err error, what Attempt, name string) error {
	if err == unix.EROFS {
		if w, ok := l.Inode().(Witness); ok {
			w.Refused(what, name)
		}
	}
	return err
}

package vfs

import "golang.org/x/sys/unix"

// An AccessTimer is an Inode whose access time the VFS keeps up.
type AccessTimer interface {
	// Accessed follows a read. Unless strict, it does as Linux's "relatime".
	Accessed(strict bool)
}

// accessed records a read of l, if its mount wants that.
func (l Location) accessed() {
	timer, ok := l.Inode().(AccessTimer)
	if !ok {
		return
	}
	flags := l.MountFlags()
	if flags&(NoAtime|ReadOnly) == 0 && (!flags.Has(NoDirAtime) || !l.Type().IsDir()) && l.Inode().Access().Flags&NoAccessTime == 0 {
		timer.Accessed(flags.Has(StrictAtime))
	}
}

// accessed records a read through f.
func (f *File) accessed() {
	if !f.Flags().Has(unix.O_NOATIME) {
		f.at.accessed()
	}
}

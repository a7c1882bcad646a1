package vfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// OpenFlags is a set of unix.O_*.
type OpenFlags uint32

// Open flags that package unix lacks, or gives as libc does.
const (
	// LargeFile is the kernel's O_LARGEFILE, which every open sets.
	LargeFile OpenFlags = 0o100000

	// TempFile is O_TMPFILE without its O_DIRECTORY.
	TempFile OpenFlags = unix.O_TMPFILE &^ unix.O_DIRECTORY

	// PathFlags is all that counts beside O_PATH.
	PathFlags OpenFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

	// KnownOpenFlags is every flag that open knows.
	KnownOpenFlags = unix.O_ACCMODE | unix.O_APPEND | unix.O_NONBLOCK | unix.O_SYNC | unix.O_ASYNC |
		unix.O_DIRECT | unix.O_NOATIME | LargeFile | TempFile | PathFlags | openOnlyFlags

	// openOnlyFlags act during open, and are not kept.
	openOnlyFlags OpenFlags = unix.O_CREAT | unix.O_EXCL | unix.O_NOCTTY | unix.O_TRUNC | unix.O_CLOEXEC
)

func (f OpenFlags) String() string {
	mode := [...]string{"O_RDONLY", "O_WRONLY", "O_RDWR", "O_ACCMODE"}[f&unix.O_ACCMODE]
	if f &^= unix.O_ACCMODE; f == 0 {
		return mode
	}
	return mode + "|" + guest.Names{
		{unix.O_CREAT, "O_CREAT"},
		{unix.O_EXCL, "O_EXCL"},
		{unix.O_NOCTTY, "O_NOCTTY"},
		{unix.O_TRUNC, "O_TRUNC"},
		{unix.O_APPEND, "O_APPEND"},
		{unix.O_NONBLOCK, "O_NONBLOCK"},
		{unix.O_SYNC, "O_SYNC"},
		{unix.O_DSYNC, "O_DSYNC"},
		{unix.O_ASYNC, "O_ASYNC"},
		{unix.O_DIRECT, "O_DIRECT"},
		{unix.O_TMPFILE, "O_TMPFILE"},
		{unix.O_DIRECTORY, "O_DIRECTORY"},
		{unix.O_NOFOLLOW, "O_NOFOLLOW"},
		{unix.O_NOATIME, "O_NOATIME"},
		{unix.O_CLOEXEC, "O_CLOEXEC"},
		{unix.O_PATH, "O_PATH"},
		{uint64(LargeFile), "O_LARGEFILE"},
	}.Flags(uint64(f))
}

// Has reports whether all of bits are set.
func (f OpenFlags) Has(bits OpenFlags) bool { return f&bits == bits }

// Within reports whether no bit outside bits is set.
func (f OpenFlags) Within(bits OpenFlags) bool { return f&^bits == 0 }

// Readable reports whether a file opened with f can be read.
func (f OpenFlags) Readable() bool {
	mode := f & (unix.O_ACCMODE | unix.O_PATH)
	return mode == unix.O_RDONLY || mode == unix.O_RDWR
}

// Writable reports whether a file opened with f can be written.
func (f OpenFlags) Writable() bool {
	mode := f & (unix.O_ACCMODE | unix.O_PATH)
	return mode == unix.O_WRONLY || mode == unix.O_RDWR
}

// permission is what opening with f takes. Access mode 3 takes both rights.
func (f OpenFlags) permission() Permission {
	want := [...]Permission{MayRead, MayWrite, MayRead | MayWrite, MayRead | MayWrite}[f&unix.O_ACCMODE]
	if f.Has(unix.O_TRUNC) {
		want |= MayWrite
	}
	return want
}

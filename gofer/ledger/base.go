package ledger

import (
	"crypto/sha256"

	"golang.org/x/sys/unix"
)

// maxDigested bounds the time that the first change to a file spends reading it.
const maxDigested = 4 << 20

// A Base is enough of a host file to tell later whether it has changed. The zero
// value is the absence of a file.
type Base struct {
	Mode         Mode
	Size         int64
	Ino          uint64
	Mtime, Ctime unix.Timespec

	// Content is a symlink's target, or the Digest of a regular file that has one.
	Content string
}

// BaseOf leaves Content to the caller.
func BaseOf(st *unix.Statx_t) Base {
	return Base{Mode: Mode(st.Mode), Size: int64(st.Size), Ino: st.Ino, Mtime: TimeOf(st.Mtime), Ctime: TimeOf(st.Ctime)}
}

// TimeOf converts a time from statx.
func TimeOf(t unix.StatxTimestamp) unix.Timespec {
	return unix.Timespec{Sec: t.Sec, Nsec: int64(t.Nsec)}
}

// Digest returns the SHA-256 of an open file that has size bytes, or "" if it is too
// large or cannot be read.
func Digest(fd int, size int64) string {
	if size > maxDigested {
		return ""
	}
	hash, buffer := sha256.New(), make([]byte, min(size+1, 64<<10))
	for at := int64(0); at <= size; {
		n, err := unix.Pread(fd, buffer, at)
		switch {
		case err == unix.EINTR:
		case err != nil:
			return ""
		case n == 0:
			return string(hash.Sum(nil))
		default:
			hash.Write(buffer[:n])
			at += int64(n)
		}
	}
	return "" // It is growing.
}

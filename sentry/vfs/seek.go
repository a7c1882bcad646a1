package vfs

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// Whence is one of unix.SEEK_*.
type Whence uint32

func (w Whence) String() string {
	if w > unix.SEEK_HOLE {
		return strconv.Itoa(int(w))
	}
	return [...]string{"SEEK_SET", "SEEK_CUR", "SEEK_END", "SEEK_DATA", "SEEK_HOLE"}[w]
}

// Resolve is the result of lseek in a file that has no holes.
func (w Whence) Resolve(current, offset, size int64) (int64, error) {
	switch w {
	case unix.SEEK_SET:
	case unix.SEEK_CUR:
		offset += current
	case unix.SEEK_END:
		offset += size
	case unix.SEEK_DATA, unix.SEEK_HOLE:
		if offset < 0 || offset >= size {
			return 0, unix.ENXIO
		}
		if w == unix.SEEK_HOLE {
			offset = size
		}
	default:
		return 0, unix.EINVAL
	}
	if offset < 0 {
		return 0, unix.EINVAL
	}
	return offset, nil
}

// A Seeker is a RandomAccess that computes lseek's result itself, for every
// whence. Without it the VFS goes by the inode's size.
type Seeker interface {
	SeekTo(c Caller, current, offset int64, whence Whence) (int64, error)
}

// Offset returns the file's offset, or 0 if it has none.
func (f *File) Offset() int64 {
	f.position.Lock()
	defer f.position.Unlock()
	return f.offset
}

// SeekTo is lseek.
func (f *File) SeekTo(c Caller, offset int64, whence Whence) (int64, error) {
	if whence > unix.SEEK_HOLE {
		return 0, unix.EINVAL
	}
	seeker, seeks := f.ops.(Seeker)
	switch {
	case seeks || f.random != nil:
	case f.at.Type() == 0:
		return 0, nil // an eventfd and its like ignore lseek
	default:
		return 0, unix.ESPIPE
	}
	f.position.Lock()
	defer f.position.Unlock()
	var err error
	if seeks {
		offset, err = seeker.SeekTo(c, f.offset, offset, whence)
	} else {
		offset, err = f.seekBySize(c, offset, whence)
	}
	if err != nil {
		return 0, err
	}
	f.offset = offset
	return offset, nil
}

func (f *File) seekBySize(c Caller, offset int64, whence Whence) (_ int64, err error) {
	var stat Stat
	if whence > unix.SEEK_CUR {
		if stat, err = f.Stat(c); err != nil {
			return 0, err
		}
	}
	return whence.Resolve(f.offset, offset, stat.Size)
}

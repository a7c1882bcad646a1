package vfs

import (
	"io"
	"math"

	"golang.org/x/sys/unix"
)

// Positioned reports whether the file has an offset, so that pread works.
func (f *File) Positioned() bool { return f.random != nil || f.at.node.dir != nil }

// Read reads at the file's offset, if it has one, and moves that on.
func (f *File) Read(c Caller, dst []byte) (int, error) {
	switch {
	case !f.Flags().Readable():
		return 0, unix.EBADF
	case f.stream != nil:
		n, err := f.stream.Read(c, dst)
		if n > 0 {
			f.notify(unix.IN_ACCESS)
		}
		return n, err
	}
	f.position.Lock()
	defer f.position.Unlock()
	n, err := f.readAt(c, dst, f.offset)
	f.offset += int64(n)
	return n, err
}

// ReadAt is pread.
func (f *File) ReadAt(c Caller, dst []byte, offset int64) (int, error) {
	switch {
	case offset < 0:
		return 0, unix.EINVAL
	case !f.Positioned():
		return 0, unix.ESPIPE
	case !f.Flags().Readable():
		return 0, unix.EBADF
	}
	return f.readAt(c, dst, offset)
}

func (f *File) readAt(c Caller, dst []byte, offset int64) (int, error) {
	switch {
	case f.at.node.dir != nil:
		return 0, unix.EISDIR
	case f.random == nil || offset+int64(len(dst)) < 0:
		return 0, unix.EINVAL
	}
	n, err := f.random.ReadAt(c, dst, offset)
	if len(dst) > 0 && f.at.Type().IsRegular() {
		f.accessed()
	}
	if n > 0 {
		f.notify(unix.IN_ACCESS)
	}
	return n, err
}

// Write writes at the file's offset, if it has one, and moves that on. It applies
// O_APPEND, O_SYNC and RLIMIT_FSIZE.
func (f *File) Write(c Caller, src []byte) (int, error) { return f.WriteAs(c, src, f.Flags()) }

// WriteAs is Write as if the file had other status flags, for pwritev2.
func (f *File) WriteAs(c Caller, src []byte, flags OpenFlags) (int, error) {
	switch {
	case !f.Flags().Writable():
		return 0, unix.EBADF
	case f.stream != nil:
		n, err := f.stream.Write(c, src)
		if n > 0 {
			f.notify(unix.IN_MODIFY)
		}
		return n, err
	}
	f.position.Lock()
	defer f.position.Unlock()
	n, end, err := f.writeAt(c, src, f.offset, flags)
	if n > 0 {
		f.offset = end
	}
	return n, err
}

// WriteAt is pwrite. As on Linux, O_APPEND overrides the offset.
func (f *File) WriteAt(c Caller, src []byte, offset int64) (int, error) {
	return f.WriteAtAs(c, src, offset, f.Flags())
}

// WriteAtAs is WriteAt as if the file had other status flags.
func (f *File) WriteAtAs(c Caller, src []byte, offset int64, flags OpenFlags) (int, error) {
	switch {
	case offset < 0:
		return 0, unix.EINVAL
	case !f.Positioned():
		return 0, unix.ESPIPE
	case !f.Flags().Writable():
		return 0, unix.EBADF
	}
	n, _, err := f.writeAt(c, src, offset, flags)
	return n, err
}

func (f *File) writeAt(c Caller, src []byte, offset int64, flags OpenFlags) (n int, end int64, err error) {
	if f.random == nil || offset+int64(len(src)) < 0 {
		return 0, 0, unix.EINVAL
	}
	regular := f.at.Type().IsRegular()
	if f.Flags()&^flags&unix.O_APPEND != 0 && f.Inode().Access().Flags&AppendOnly != 0 {
		return 0, 0, unix.EPERM
	}
	var appender Appender
	if flags.Has(unix.O_APPEND) {
		appender, _ = f.ops.(Appender)
	}
	if regular {
		if len(src) == 0 {
			return 0, 0, nil
		}
		if src, err = f.withinSizeLimit(c, src, offset, appender != nil); err != nil {
			return 0, 0, err
		}
		if err := f.at.dropPrivileges(c); err != nil {
			return 0, 0, err
		}
	}
	if appender != nil {
		n, end, err = appender.Append(c, src)
	} else {
		n, err = f.random.WriteAt(c, src, offset)
		end = offset + int64(n)
	}
	if n > 0 {
		f.notify(unix.IN_MODIFY)
	}
	if regular && err == nil && (flags.Has(unix.O_DSYNC) || f.at.SuperFlags()&unix.MS_SYNCHRONOUS != 0) {
		if err := f.Sync(c, !flags.Has(unix.O_SYNC)); err != nil {
			return 0, 0, err
		}
	}
	return n, end, err
}

// A SizeLimited is a Caller that has an RLIMIT_FSIZE.
type SizeLimited interface {
	FileSizeLimit() uint64

	// ExceededFileSize raises SIGXFSZ.
	ExceededFileSize()
}

func sizeLimit(c Caller) int64 {
	if limited, ok := c.(SizeLimited); ok {
		return int64(min(limited.FileSizeLimit(), math.MaxInt64))
	}
	return math.MaxInt64
}

func exceedSizeLimit(c Caller) error {
	if limited, ok := c.(SizeLimited); ok {
		limited.ExceededFileSize()
	}
	return unix.EFBIG
}

// withinSizeLimit returns as much of src as c may write.
func (f *File) withinSizeLimit(c Caller, src []byte, offset int64, appending bool) ([]byte, error) {
	limit := sizeLimit(c)
	if limit == math.MaxInt64 {
		return src, nil
	}
	if appending {
		stat, err := f.Stat(c)
		if err != nil {
			return nil, err
		}
		offset = stat.Size
	}
	if offset >= limit {
		return nil, exceedSizeLimit(c)
	}
	return src[:min(int64(len(src)), limit-offset)], nil
}

// Offset returns the file's offset, or 0 if it has none.
func (f *File) Offset() int64 {
	f.position.Lock()
	defer f.position.Unlock()
	return f.offset
}

// SeekTo is lseek.
func (f *File) SeekTo(c Caller, offset int64, whence int) (int64, error) {
	if whence < 0 || whence > unix.SEEK_HOLE {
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

// seekBySize treats the file as having no holes.
func (f *File) seekBySize(c Caller, offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += f.offset
	default:
		stat, err := f.Stat(c)
		switch {
		case err != nil:
			return 0, err
		case whence == io.SeekEnd:
			offset += stat.Size
		case offset < 0 || offset >= stat.Size:
			return 0, unix.ENXIO
		case whence == unix.SEEK_HOLE:
			offset = stat.Size
		}
	}
	if offset < 0 {
		return 0, unix.EINVAL
	}
	return offset, nil
}

package vfs

import "golang.org/x/sys/unix"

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

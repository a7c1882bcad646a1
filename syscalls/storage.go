package syscalls

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func storageCalls() []entry {
	const advisory = "checks its arguments, and leaves caching to the host"
	return []entry{
		call3(unix.SYS_LSEEK, lseek),
		call2(unix.SYS_TRUNCATE, truncate),
		call2(unix.SYS_FTRUNCATE, ftruncate),
		call4(unix.SYS_FALLOCATE, fallocate),
		call4(unix.SYS_FADVISE64, fadvise).partial(advisory),
		call3(unix.SYS_READAHEAD, readahead).partial(advisory),
		call4(unix.SYS_CACHESTAT, cachestat).partial("only for tmpfs and memfds; others return EOPNOTSUPP"),
		call1(unix.SYS_FSYNC, fsync),
		call1(unix.SYS_FDATASYNC, fdatasync),
		call4(unix.SYS_SYNC_FILE_RANGE, syncFileRange).partial("flushes the whole file, and always waits"),
		call1(unix.SYS_SYNCFS, syncfs),
		call0(unix.SYS_SYNC, syncAll),
	}
}

func lseek(t *kernel.Task, fd vfs.FD, offset int64, whence vfs.Whence) (int64, error) {
	f, err := t.Files().Get(fd)
	if err != nil {
		return 0, err
	}
	defer f.Release()
	return f.SeekTo(t, offset, whence)
}

func truncate(t *kernel.Task, name guest.Path, size int64) (int, error) {
	if size < 0 {
		return 0, unix.EINVAL
	}
	return onPath(t, unix.AT_FDCWD, name, 0, func(at vfs.Location) error { return at.Truncate(t, size) })
}

func ftruncate(t *kernel.Task, fd vfs.FD, size int64) (int, error) {
	if size < 0 {
		return 0, unix.EINVAL
	}
	return onFile(t, fd, func(f *vfs.File) error { return f.Truncate(t, size) })
}

func fallocate(t *kernel.Task, fd vfs.FD, mode vfs.AllocateMode, offset, length int64) (int, error) {
	return onFile(t, fd, func(f *vfs.File) error { return f.Allocate(t, mode, offset, length) })
}

func fadvise(t *kernel.Task, fd vfs.FD, _, length int64, advice uint32) (int, error) {
	return onFile(t, fd, func(f *vfs.File) error {
		switch {
		case f.Location().Type() == unix.S_IFIFO:
			return unix.ESPIPE
		case length < 0, advice > unix.FADV_NOREUSE:
			return unix.EINVAL
		}
		return nil
	})
}

func readahead(t *kernel.Task, fd vfs.FD, _, length int64) (int, error) {
	return onFile(t, fd, func(f *vfs.File) error {
		switch {
		case !f.Flags().Readable():
			return unix.EBADF
		case length < 0, !f.Location().Type().IsRegular():
			return unix.EINVAL
		}
		return nil
	})
}

func cachestat(t *kernel.Task, fd vfs.FD, in guest.Ptr[unix.CachestatRange], out guest.Ptr[unix.Cachestat_t], flags uint32) (int, error) {
	return onFile(t, fd, func(f *vfs.File) error {
		span, err := in.Load(t)
		data, ok := f.Ops().(vfs.Resident)
		switch {
		case err != nil:
			return err
		case flags != 0:
			return unix.EINVAL
		case !ok:
			return unix.EOPNOTSUPP
		}
		last := span.Off + span.Len - 1
		if span.Len == 0 {
			last = math.MaxInt64
		}
		pages := data.ResidentPages(int64(min(span.Off, math.MaxInt64)), int64(min(last, math.MaxInt64)))
		return out.Store(t, unix.Cachestat_t{Cache: uint64(pages)})
	})
}

func fsync(t *kernel.Task, fd vfs.FD) (int, error) {
	return onFile(t, fd, func(f *vfs.File) error { return f.Sync(t, false) })
}

func fdatasync(t *kernel.Task, fd vfs.FD) (int, error) {
	return onFile(t, fd, func(f *vfs.File) error { return f.Sync(t, true) })
}

func syncFileRange(t *kernel.Task, fd vfs.FD, offset, length int64, flags uint32) (int, error) {
	return onFile(t, fd, func(f *vfs.File) error {
		switch kind := f.Location().Type(); {
		case flags&^unix.SYNC_FILE_RANGE_WRITE_AND_WAIT != 0, offset < 0, length < 0, offset+length < 0:
			return unix.EINVAL
		case !kind.IsRegular() && !kind.IsDir():
			return unix.ESPIPE
		case flags == 0:
			return nil
		}
		return f.Sync(t, true)
	})
}

func syncfs(t *kernel.Task, fd vfs.FD) (int, error) {
	return onFile(t, fd, func(f *vfs.File) error { return f.Location().SyncFS(t) })
}

func syncAll(t *kernel.Task) (int, error) {
	t.Kernel().VFS().Sync(t)
	return 0, nil
}

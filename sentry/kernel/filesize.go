package kernel

import "golang.org/x/sys/unix"

// FileSizeLimit implements vfs.SizeLimited.
func (t *Task) FileSizeLimit() uint64 { return t.process.Limit(unix.RLIMIT_FSIZE).Cur }

// ExceededFileSize implements vfs.SizeLimited.
func (t *Task) ExceededFileSize() { t.Raise(unix.SIGXFSZ) }

package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func memfdCalls(s Services) []entry {
	return []entry{
		call2(unix.SYS_MEMFD_CREATE, s.memfdCreate).partial("MFD_HUGETLB returns EINVAL"),
	}
}

// memfdFlags is a set of unix.MFD_*.
type memfdFlags uint32

func (f memfdFlags) String() string {
	return guest.Names{
		{unix.MFD_CLOEXEC, "MFD_CLOEXEC"},
		{unix.MFD_ALLOW_SEALING, "MFD_ALLOW_SEALING"},
		{unix.MFD_HUGETLB, "MFD_HUGETLB"},
		{unix.MFD_NOEXEC_SEAL, "MFD_NOEXEC_SEAL"},
		{unix.MFD_EXEC, "MFD_EXEC"},
	}.Flags(uint64(f))
}

func (s Services) memfdCreate(t *kernel.Task, namePtr guest.String, flags memfdFlags) (vfs.FD, error) {
	const prefix, execChoices = "memfd:", unix.MFD_EXEC | unix.MFD_NOEXEC_SEAL
	if flags&^(unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING|execChoices) != 0 || flags&execChoices == execChoices {
		return 0, unix.EINVAL
	}
	name, err := namePtr.Load(t, unix.NAME_MAX-len(prefix)+1)
	if err == unix.ENAMETOOLONG {
		return 0, unix.EINVAL
	} else if err != nil {
		return 0, err
	}
	inode, ops, err := s.Memfds.NewMemfd(t, tmpfs.MemfdOptions{
		AllowSealing: flags&unix.MFD_ALLOW_SEALING != 0,
		NoExec:       flags&unix.MFD_NOEXEC_SEAL != 0,
	})
	if err != nil {
		return 0, err
	}
	file := t.Kernel().VFS().NewUnlinkedFile("/"+prefix+name, inode, unix.O_RDWR|vfs.LargeFile, ops)
	return t.Files().Add(file, flags&unix.MFD_CLOEXEC != 0)
}

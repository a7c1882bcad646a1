package gofer

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/filter"
)

// installFilter confines the process to some rules. It returns the doorbell's
// listener, or NoFD if none is wanted or the host cannot give a useful one.
func installFilter(wantDoorbell bool, rules []filter.Rule) (FD, error) {
	program := func(ring filter.Action) filter.Program {
		doorbell := filter.Rule{Syscall: ringCall, Action: ring, Why: "wait at the doorbell"}
		return filter.Compile(append([]filter.Rule{doorbell}, rules...), filter.Kill)
	}
	if wantDoorbell {
		// This fails under a container manager that has a listener of its own.
		if listener, err := program(filter.Notify).InstallWithListener(); err == nil {
			// Before Linux 6.6 a ring wakes no faster than a socket.
			if unix.IoctlSetInt(listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP) != nil {
				unix.Close(listener)
				return NoFD, nil
			}
			return FD(listener), nil
		}
	}
	return NoFD, program(filter.Kill).Install()
}

// ServerCalls is the gofer's seccomp list. The doorbell's call is not in it, as the
// host never carries that out.
func ServerCalls(sockets HostSockets) []filter.Rule {
	return slices.Concat(fileRules(), sockets.rules(), filter.Runtime())
}

func fileRules() []filter.Rule {
	ofType := func(fileType uint64) []filter.Condition {
		return filter.When(filter.Masked(2, unix.S_IFMT, fileType))
	}
	return []filter.Rule{
		{Syscall: unix.SYS_RECVMSG, Why: "read a request"},
		{Syscall: unix.SYS_SENDMSG, Why: "send a reply"},
		{Syscall: unix.SYS_OPENAT2, Why: "resolve a path beneath an export"},
		{Syscall: unix.SYS_OPENAT, Why: "create a file, or open one that has been resolved and checked"},
		{Syscall: unix.SYS_CLOSE, Why: "release what a request used"},
		{Syscall: unix.SYS_STATX, Why: "read attributes"},
		{Syscall: unix.SYS_FSTATFS, Why: "answer statfs, and learn whether a filesystem can be watched"},
		{Syscall: unix.SYS_READLINKAT, Why: "read a symlink, and see where an open directory is"},
		{Syscall: unix.SYS_GETDENTS64, Why: "list a directory"},
		{Syscall: unix.SYS_LSEEK, Why: "resume a listing"},
		{Syscall: unix.SYS_MKDIRAT, Why: "create a directory"},
		{Syscall: unix.SYS_SYMLINKAT, Why: "create a symlink"},
		{Syscall: unix.SYS_MKNODAT, When: ofType(unix.S_IFIFO), Why: "create a FIFO's name"},
		{Syscall: unix.SYS_MKNODAT, When: ofType(unix.S_IFSOCK), Why: "create a socket's name"},
		{Syscall: unix.SYS_LINKAT, Why: "create a hard link"},
		{Syscall: unix.SYS_UNLINKAT, Why: "remove a name"},
		{Syscall: unix.SYS_RENAMEAT2, When: filter.When(filter.Within(4, renameFlags)), Why: "rename, but leave no whiteout, which is a device"},
		{Syscall: unix.SYS_FCHMODAT, Why: "change a mode"},
		{Syscall: unix.SYS_FCHOWNAT, Why: "change an owner"},
		{Syscall: unix.SYS_UTIMENSAT, Why: "change timestamps"},
		{Syscall: unix.SYS_TRUNCATE, Why: "change a size"},
		{Syscall: unix.SYS_FSYNC, Why: "flush a directory"},
		{Syscall: unix.SYS_SYNCFS, Why: "flush the filesystem of a writable export"},
		{Syscall: unix.SYS_GETXATTR, Why: "read an extended attribute"},
		{Syscall: unix.SYS_SETXATTR, Why: "write an extended attribute"},
		{Syscall: unix.SYS_LISTXATTR, Why: "list extended attributes"},
		{Syscall: unix.SYS_REMOVEXATTR, Why: "remove an extended attribute"},
		{Syscall: unix.SYS_INOTIFY_INIT1, Why: "serve the guest's first watch"},
		{Syscall: unix.SYS_INOTIFY_ADD_WATCH, Why: "report a directory's changes to the Sentry"},
		{Syscall: unix.SYS_INOTIFY_RM_WATCH, Why: "keep within the budget of watches"},
		{Syscall: unix.SYS_FCNTL, When: filter.When(filter.IsInt(1, unix.F_GETFL)), Why: "see what a descriptor from the Sentry allows"},
		{Syscall: unix.SYS_IOCTL, When: filter.When(filter.IsInt(1, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS)), Why: "make the doorbell wake on the same core"},
	}
}

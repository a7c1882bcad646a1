package syscalls

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// A Family is a subject of syscalls. Each syscall has one.
type Family string

// A family has the entries of some files, and the syscalls that have no handler yet.
type family struct {
	name    Family
	files   [][]entry
	missing []kernel.SyscallNumber
}

// families is the table.
func families(s Services) []family {
	type files = [][]entry
	type missing = []kernel.SyscallNumber
	return []family{
		{"process", files{
			cloneCalls(), namespaceCalls(), execCalls(), processCalls(), usageCalls(), waitCalls(), prctlCalls(), archPrctlCalls(), pidfdCalls(), kcmpCalls(),
		}, missing{
			unix.SYS_MODIFY_LDT, unix.SYS_SET_THREAD_AREA, unix.SYS_GET_THREAD_AREA, unix.SYS_USELIB,
		}},
		{"signal", files{signalCalls(), killCalls()}, nil},
		{"memory", files{memoryCalls(), mlockCalls(), pkeyCalls(), memfdCalls(s), membarrierCalls(), processMemoryCalls(), numaCalls()}, missing{
			unix.SYS_USERFAULTFD, unix.SYS_MEMFD_SECRET, unix.SYS_PROCESS_MRELEASE, unix.SYS_MAP_SHADOW_STACK,
		}},
		{"futex", files{futexCalls(), futex2Calls()}, nil},
		{"file", files{
			openCalls(), cwdCalls(), directoryCalls(), getdentsCalls(), statCalls(), setattrCalls(), xattrCalls(),
			storageCalls(), fileLockCalls(), inotifyCalls(), handleCalls(),
		}, missing{
			unix.SYS_FANOTIFY_INIT, unix.SYS_FANOTIFY_MARK, unix.SYS_SETXATTRAT, unix.SYS_GETXATTRAT,
			unix.SYS_LISTXATTRAT, unix.SYS_REMOVEXATTRAT,
		}},
		{"descriptor", files{descriptorCalls(), fcntlCalls(), ioctlCalls(), pipeCalls(s), eventfdCalls()}, nil},
		{"io", files{readWriteCalls(), spliceCalls(), aioCalls(s)}, missing{
			unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
		}},
		{"poll", files{pollCalls(), selectCalls(), epollCalls()}, missing{unix.SYS_EPOLL_CTL_OLD, unix.SYS_EPOLL_WAIT_OLD}},
		{"network", files{socketCalls(s), socketOptionCalls(), socketSendCalls(), socketReceiveCalls()}, nil},
		{"ipc", files{systemVCalls(), mqueueCalls()}, nil},
		{"time", files{clockCalls(), adjtimexCalls(), timerCalls(), timerfdCalls()}, nil},
		{"scheduling", files{limitCalls(), priorityCalls(), schedCalls(), affinityCalls(), schedAttrCalls()}, missing{unix.SYS_RSEQ}},
		{"security", files{identityCalls(), capabilityCalls(), keyCalls(), seccompCalls()}, missing{
			unix.SYS_LANDLOCK_CREATE_RULESET, unix.SYS_LANDLOCK_ADD_RULE, unix.SYS_LANDLOCK_RESTRICT_SELF, unix.SYS_LSM_GET_SELF_ATTR,
			unix.SYS_LSM_SET_SELF_ATTR, unix.SYS_LSM_LIST_MODULES,
		}},
		{"mount", files{mountCalls(), mountTreeCalls()}, missing{
			unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD, unix.SYS_STATMOUNT, unix.SYS_LISTMOUNT,
			unix.SYS_OPEN_TREE_ATTR,
		}},
		{"debug", files{ptraceCalls()}, missing{
			unix.SYS_PERF_EVENT_OPEN, unix.SYS_BPF, unix.SYS_URETPROBE, unix.SYS_LOOKUP_DCOOKIE,
		}},
		{"system", files{systemCalls(), syslogCalls()}, missing{
			unix.SYS_ACCT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_REBOOT,
			unix.SYS_IOPL, unix.SYS_IOPERM, unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE,
			unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD, unix.SYS__SYSCTL,
			unix.SYS_CREATE_MODULE, unix.SYS_GET_KERNEL_SYMS, unix.SYS_QUERY_MODULE, unix.SYS_NFSSERVCTL,
			unix.SYS_GETPMSG, unix.SYS_PUTPMSG, unix.SYS_AFS_SYSCALL, unix.SYS_TUXCALL,
			unix.SYS_SECURITY, unix.SYS_VSERVER,
		}},
	}
}

// refusal is the error of a syscall that has no handler: what an unprivileged
// process gets on Linux, which may have been built without any of the others.
func refusal(number kernel.SyscallNumber) unix.Errno {
	switch number {
	case unix.SYS_ACCT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_REBOOT, unix.SYS_IOPL, unix.SYS_IOPERM,
		unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
		unix.SYS_BPF, unix.SYS_USERFAULTFD, unix.SYS_FANOTIFY_INIT:
		return unix.EPERM
	case unix.SYS_PERF_EVENT_OPEN:
		return unix.EACCES
	}
	return unix.ENOSYS
}

// index arranges the families' entries by number.
func index(s Services) (entries [TableSize]*entry) {
	for _, f := range families(s) {
		for _, file := range f.files {
			for i := range file {
				entries[file[i].number] = &file[i]
			}
		}
	}
	return entries
}

// Families lists them in the order in which to show them.
func Families() (list []Family) {
	for _, f := range families(Services{}) {
		list = append(list, f.name)
	}
	return list
}

// familyIndex has each syscall's family by its number.
func familyIndex() (index [TableSize]Family) {
	for _, f := range families(Services{}) {
		for _, e := range slices.Concat(f.files...) {
			index[e.number] = f.name
		}
		for _, number := range f.missing {
			index[number] = f.name
		}
	}
	return index
}

package boot

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/internal/confine"
	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/platform/kvm"
	"github.com/redoubt-sandbox/redoubt/platform/ptrace"
	"github.com/redoubt-sandbox/redoubt/platform/systrap"
)

// HostCalls is the Sentry's seccomp list on a platform.
func HostCalls(p Platform) []filter.Rule {
	platformCalls := systrap.HostCalls
	switch p {
	case Ptrace:
		platformCalls = ptrace.HostCalls
	case KVM:
		platformCalls = kvm.HostCalls
	}
	return slices.Concat(socketCalls(), platformCalls(), gofer.HostCalls(), kernelCalls(), filter.Runtime())
}

// socketCalls come before the rules that allow sendmsg. A standard stream or a
// forwarded one can be a TCP socket of the host's.
func socketCalls() []filter.Rule {
	return []filter.Rule{
		{
			Syscall: unix.SYS_SENDMSG, When: filter.When(filter.Masked(2, unix.MSG_FASTOPEN, unix.MSG_FASTOPEN)), Action: filter.Fail(unix.EPERM),
			Why: "this flag would disconnect a TCP socket, and connect it elsewhere",
		},
		{Syscall: unix.SYS_SHUTDOWN, When: filter.When(filter.IsInt(1, unix.SHUT_WR)), Why: "end one direction of a forwarded stream"},
	}
}

func kernelCalls() []filter.Rule {
	fcntl := func(command int32, why string) filter.Rule {
		return filter.Rule{Syscall: unix.SYS_FCNTL, When: filter.When(filter.IsInt(1, command)), Why: why}
	}
	return []filter.Rule{
		{Syscall: unix.SYS_READ, Why: "read a standard stream, the control socket and the gofer's events"},
		{Syscall: unix.SYS_WRITE, Why: "write a standard stream, the control socket and the log"},
		{Syscall: unix.SYS_PREAD64, Why: "read a file"},
		{Syscall: unix.SYS_PWRITE64, Why: "write a file"},
		{Syscall: unix.SYS_PREADV2, Why: "read a standard stream without waiting"},
		{Syscall: unix.SYS_PWRITEV2, Why: "append to a file, and write a standard stream without waiting"},
		{Syscall: unix.SYS_DUP3, When: filter.When(filter.IsInt(0, ConfigFD)), Why: "let go of the log at the end"},
		{Syscall: unix.SYS_CLOSE, Why: "release a file"},
		{Syscall: unix.SYS_FSTAT, Why: "read an open file's attributes"},
		{Syscall: unix.SYS_LSEEK, Why: "find a file's holes, and share a standard stream's offset"},
		{Syscall: unix.SYS_FTRUNCATE, Why: "change an open file's size"},
		{Syscall: unix.SYS_FALLOCATE, Why: "reserve space in a file, or punch a hole"},
		{Syscall: unix.SYS_FSYNC, Why: "flush a file"},
		{Syscall: unix.SYS_FDATASYNC, Why: "flush a file's data"},
		{Syscall: unix.SYS_MEMFD_CREATE, Why: "back a file in memory, or shared memory"},
		fcntl(unix.F_ADD_SEALS, "seal a file in memory"),
		fcntl(unix.F_DUPFD_CLOEXEC, "grow the descriptor table ahead of need"),
		fcntl(unix.F_GETFL, "see what a standard stream allows"),
		{
			Syscall: unix.SYS_FCNTL, When: filter.When(filter.IsInt(1, unix.F_SETFL), filter.IsInt(2, unix.O_RDWR|unix.O_NONBLOCK)),
			Why: "hand Go's poller the epoll set that watches a standard stream or a packet socket",
		},
		{Syscall: unix.SYS_PPOLL, Why: "wait for a standard stream"},
		{Syscall: unix.SYS_GETRANDOM, Why: "the guest's random numbers and addresses"},
		{Syscall: unix.SYS_SYSINFO, Why: "the host's size, for the guest's sysinfo and for quotas"},
		{Syscall: unix.SYS_SCHED_GETAFFINITY, Why: "the processors that the guest runs on"},
		{Syscall: unix.SYS_CLOCK_GETTIME, Why: "the guest's clocks are the host's"},
		{Syscall: unix.SYS_CLOCK_GETRES, Why: "and so are their resolutions"},
		{Syscall: unix.SYS_SETITIMER, When: filter.When(filter.IsInt(0, unix.ITIMER_PROF)), Why: "take a profile for `redoubt debug`"},
		{Syscall: unix.SYS_TIMER_CREATE, Action: filter.Fail(unix.ENOSYS), Why: "Go's profiler does without a timer for each thread"},
		{Syscall: unix.SYS_OPENAT, Action: filter.Fail(unix.ENOENT), Why: "Go and libc do without time zones and /sys"},
	}
}

// confineSelf takes away what a Sentry still has after execve in new namespaces.
func (s *sentry) confineSelf() error {
	if err := confine.EmptyRoot(); err != nil {
		return err
	}
	s.log.Debug("left the host's files")
	if err := confine.DropCapabilities(); err != nil {
		return err
	}
	s.log.Debug("dropped capabilities")
	// A trapped call is not made. Go's runtime then ends the process with a report
	// that shows which call it was.
	if err := filter.Compile(HostCalls(s.config.Platform), filter.Trap).Install(); err != nil {
		return err
	}
	s.log.Debug("installed the seccomp filter")
	return nil
}

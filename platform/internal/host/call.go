package host

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/platform"
)

// The futex operations that a stub may use.
const (
	FutexWait = 0
	FutexWake = 1
)

// The flags that make a stub. All are children of the Sentry, so that it can
// kill, reap and time each, and all share its descriptor table.
const (
	CloneProcess = unix.CLONE_FILES | unix.CLONE_PARENT
	CloneThread  = CloneProcess | unix.CLONE_VM
)

// A Call is a host syscall for a stub to make.
type Call struct {
	Number uint64
	Args   [6]uint64
}

// NewCall fills the remaining arguments with zeros.
func NewCall(number uint64, args ...uint64) Call {
	c := Call{Number: number}
	copy(c.Args[:], args)
	return c
}

// Result splits a syscall's return register.
func Result(register uint64) (uint64, error) {
	if errno := -register; errno != 0 && errno < 4096 {
		return 0, unix.Errno(errno)
	}
	return register, nil
}

// A Caller is a platform.Thread that can have its stub make a Call.
type Caller interface {
	HostCall(c Call) (uint64, error)
}

// OrderRules gives the verdict to the calls that the Sentry orders of a stub
// whose code is at page, with their flags pinned.
func OrderRules(page platform.Addr, verdict filter.Action) []filter.Rule {
	const anyProt = unix.PROT_READ | unix.PROT_WRITE | unix.PROT_EXEC
	const mapFlags = unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_SHARED | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	rule := func(call filter.Syscall, why string, when ...filter.Condition) filter.Rule {
		return filter.Rule{Syscall: call, When: append(when, filter.From(uint64(page))), Action: verdict, Why: why}
	}
	return []filter.Rule{
		rule(unix.SYS_MMAP, "map guest memory", filter.Within(2, anyProt), filter.Within(3, mapFlags)),
		rule(unix.SYS_MUNMAP, "unmap guest memory"),
		rule(unix.SYS_MPROTECT, "protect guest memory", filter.Within(2, anyProt)),
		rule(unix.SYS_MREMAP, "move guest memory", filter.Within(3, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED)),
		rule(unix.SYS_MADVISE, "discard guest pages", filter.Is(2, unix.MADV_DONTNEED)),
		rule(unix.SYS_MADVISE, "fault guest pages in for reading", filter.Is(2, unix.MADV_POPULATE_READ)),
		rule(unix.SYS_MADVISE, "fault guest pages in for writing", filter.Is(2, unix.MADV_POPULATE_WRITE)),
		rule(unix.SYS_MADVISE, "give guest memory huge pages", filter.Is(2, unix.MADV_HUGEPAGE)),
		rule(unix.SYS_MADVISE, "keep huge pages from guest memory", filter.Is(2, unix.MADV_NOHUGEPAGE)),
		rule(unix.SYS_CLONE, "fork an address space", filter.Is(0, CloneProcess)),
		rule(unix.SYS_CLONE, "add a thread", filter.Is(0, CloneThread)),
	}
}

// SentryRules are the host calls that the Sentry makes for this package.
func SentryRules() []filter.Rule {
	return []filter.Rule{
		{Syscall: unix.SYS_PROCESS_VM_READV, Why: "read guest memory"},
		{Syscall: unix.SYS_PROCESS_VM_WRITEV, Why: "write guest memory"},
		{Syscall: unix.SYS_MOVE_PAGES, When: []filter.Condition{filter.Is(3, 0)}, Why: "ask which guest pages are in memory, and move none"},
		{Syscall: unix.SYS_KILL, Why: "interrupt and end stubs; the PID namespace holds nothing else"},
		{Syscall: unix.SYS_WAITID, Why: "reap stubs"},
		{Syscall: unix.SYS_CLOCK_GETTIME, Why: "read a stub's processor time"},
	}
}

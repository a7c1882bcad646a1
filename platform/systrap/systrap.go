// Package systrap runs guest code in host processes whose seccomp filter turns
// every syscall into a signal. It is not an API.
//
// The signal's handler is the stub. Its stack is in a mailbox that the Sentry
// has mapped too, so registers need no copy. It rings the Sentry by seccomp
// notification, which switches to the Sentry on the same core, or both spin
// or yield when syscalls come thick and fast. A syscall instruction that has
// been patched comes into the stub the light way, by a jump, with no signal.
//
// The guest controls its stub. Unaided it reaches rt_sigreturn, sched_yield, and
// futex to wait and wake. The stub's other host calls go to the listener, which
// lets one continue only if it equals an order that the Sentry gave to that very stub.
package systrap

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// ErrUnavailable reports a host on which systrap cannot run, though ptrace may.
var ErrUnavailable = errors.New("systrap is unavailable")

type systrap struct {
	host.Limit
	arena    *host.Arena
	listener listener
	cores    int
	lenient  bool // see hostIsLenient

	// queued mirrors len(runnable), for a worker that spins without mu.
	queued atomic.Int32

	// mu guards all that follows, and the state of every stub, space and runner.
	// It is never held across a wait.
	mu      sync.Mutex
	changed sync.Cond // a stub reported or died, or the listener is free
	closed  bool

	stubs   map[host.PID]*stub
	unborn  map[uint64]*stub // by password
	ringing []*stub          // those with an open notification, oldest first
	active  []*stub          // those that have the turn, newborns aside
	slab    *slab
	clones  uint64 // orders that guests' stubs have had

	pool
	scheduler
	spinner
	placement
	watchdog
}

// New starts the platform. The caller must be dumpable, able to read
// /proc/self, and not yet under its own filter. From now on the platform reaps
// all of the caller's children.
func New() (platform.Platform, error) {
	const hwcap2FSGSBase = 1 << 1
	if _, hwcap2 := platform.HardwareCapabilities(); hwcap2&hwcap2FSGSBase == 0 {
		return nil, fmt.Errorf("%w: the host does not offer the FSGSBASE instructions", ErrUnavailable)
	}
	arena, err := host.NewArena(stubCode(), hintTable())
	if err != nil {
		return nil, err
	}
	p := &systrap{arena: arena, lenient: hostIsLenient(), stubs: map[host.PID]*stub{}, unborn: map[uint64]*stub{}}
	p.changed.L = &p.mu
	p.spinner.init()
	if err := unix.SchedGetaffinity(0, &p.allCores); err != nil {
		return nil, fmt.Errorf("list the host's processors: %w", err)
	}
	// Go counted them when the process started, which is before `do --cpus` pins it.
	p.cores = p.allCores.Count()
	p.watchdog.init()
	if p.source, err = p.conceive(p.newSpace(), 0); err != nil {
		return nil, err
	}
	b := p.source.birth
	source, fd, err := arena.Start(host.Source{
		Handled: []unix.Signal{
			unix.SIGSYS, unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGTRAP, interruptSignal,
		},
		Filter:    filter.Compile(stubRules(arena.Code), filter.Trap),
		Listener:  true,
		Registers: [4]uint64{b.header, b.offset, b.password, b.fd},
	})
	if errors.Is(err, host.ErrListenerTaken) {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	} else if err != nil {
		return nil, err
	}
	letWorkersFinish(source)
	if err := p.listener.init(fd); err != nil {
		return nil, err
	}
	go p.reap()
	go p.watch()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.startWorker() // it fills the pool while the caller boots
	return p, nil
}

// stubRules is the filter of every stub. Anything else traps.
func stubRules(page platform.Addr) []filter.Rule {
	inStub := filter.From(uint64(page))
	return append([]filter.Rule{
		{Syscall: unix.SYS_RT_SIGRETURN, When: filter.When(inStub), Why: "resume the guest"},
		{Syscall: ringSyscall, When: filter.When(inStub), Action: filter.Notify, Why: "ring the Sentry; never carried out"},
		{Syscall: unix.SYS_FUTEX, When: filter.When(inStub, filter.Is(1, host.FutexWait)), Why: "sleep through a long syscall"},
		{Syscall: unix.SYS_FUTEX, When: filter.When(inStub, filter.Is(1, host.FutexWake)), Why: "say that the source stub is confined"},
		{Syscall: unix.SYS_SCHED_YIELD, When: filter.When(inStub), Why: "take turns with a worker on one core"},
		{Syscall: unix.SYS_MADVISE, When: filter.When(inStub, filter.Is(2, mailboxAdvice)), Action: filter.Notify, Why: "keep a mailbox from children"},
	}, host.OrderRules(page, filter.Notify)...)
}

// StubCalls is the filter of a stub, but for the address of its code, and for the
// ring, which the host never carries out.
func StubCalls() []filter.Rule {
	return slices.DeleteFunc(stubRules(0), func(r filter.Rule) bool { return r.Syscall == ringSyscall })
}

// HostCalls are the rules that the platform needs in the Sentry's own filter.
func HostCalls() []filter.Rule {
	ioctl := func(request uint64, why string) filter.Rule {
		return filter.Rule{Syscall: unix.SYS_IOCTL, When: filter.When(filter.Is(1, request)), Why: why}
	}
	return append([]filter.Rule{
		ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, "hear a stub ring"),
		ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, "answer a stub"),
		{Syscall: unix.SYS_SCHED_SETAFFINITY, Why: "keep stubs off a core that is taken"},
		{Syscall: unix.SYS_SCHED_YIELD, Why: "take turns with a stub on one core"},
		{Syscall: unix.SYS_PPOLL, Why: "wait for a ring or a stub's death"},
		{Syscall: unix.SYS_READ, Why: "clear the notice of a stub's death"},
		{Syscall: unix.SYS_WRITE, Why: "give notice of a stub's death"},
		{Syscall: unix.SYS_FUTEX, Why: "wake a sleeping stub"},
		{Syscall: unix.SYS_FCNTL, When: filter.When(filter.IsInt(1, unix.F_DUPFD_CLOEXEC)), Why: "keep a file open while a stub may map it"},
		{Syscall: unix.SYS_SETPGID, Why: "make each address space a process group"},
		{Syscall: unix.SYS_MEMFD_CREATE, Why: "create mailboxes"},
		{Syscall: unix.SYS_FTRUNCATE, Why: "size mailboxes"},
		{Syscall: unix.SYS_MMAP, When: filter.When(filter.Is(2, mailboxProt), filter.Is(3, unix.MAP_SHARED)), Why: "map mailboxes"},
		{Syscall: unix.SYS_MUNMAP, Why: "free mailboxes"},
		{Syscall: unix.SYS_CLOSE, Why: "free mailboxes, and files that stubs have mapped"},
	}, host.SentryRules()...)
}

func (p *systrap) Layout() platform.Layout {
	layout := p.arena.Layout()
	layout.SyscallEntry = p.arena.Code + lightEntry
	return layout
}

func (p *systrap) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, s := range p.stubs {
		p.kill(s.space)
	}
}

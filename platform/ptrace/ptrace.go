// Package ptrace runs guest code in host processes under PTRACE_SYSEMU, so that
// the guest reaches no host syscall at all. It is slower than systrap, and is
// for hosts on which that cannot run. It is not an API.
//
// Only the host thread that attached to a stub may trace it. So each Runner has
// a host thread of its own, and attaches to a stub when it first runs it. Until
// then the stub waits in its own code.
package ptrace

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// Where the stub's pieces start.
const (
	callOffset = 16
	swapOffset = 32
)

func stubCode() unsafe.Pointer

type ptrace struct {
	host.Limit
	arena  *host.Arena
	deaths int // an epoll set of every stub's pidfd

	sourceMu sync.Mutex
	source   *thread

	// mu guards threads, and the liveness of every thread and space.
	mu      sync.Mutex
	threads map[host.PID]*thread
}

// New starts the platform. The caller must be dumpable, able to read
// /proc/self, and not yet under its own filter.
func New() (platform.Platform, error) {
	arena, err := host.NewArena(stubCode(), nil)
	if err != nil {
		return nil, err
	}
	p := &ptrace{arena: arena, threads: map[host.PID]*thread{}}
	if p.deaths, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, fmt.Errorf("create an epoll set: %w", err)
	}
	pid, _, err := arena.Start(host.Source{Filter: filter.Compile(stubRules(arena.Code), filter.Trap)})
	if err != nil {
		return nil, err
	}
	if p.source, err = p.adopt(pid, &space{p: p}); err != nil {
		return nil, fmt.Errorf("watch the source stub: %w", err)
	}
	go p.reap()
	if err := p.source.borrow(func() error { return nil }); err != nil {
		p.Close()
		return nil, fmt.Errorf("the host forbids ptrace (is kernel.yama.ptrace_scope above 1?): %w", err)
	}
	return p, nil
}

// stubRules backs up PTRACE_SYSEMU, and traps the vsyscall page, which bypasses it.
func stubRules(page platform.Addr) []filter.Rule {
	inStub := filter.From(uint64(page))
	return append([]filter.Rule{
		{Syscall: unix.SYS_PAUSE, When: filter.When(inStub), Why: "wait for a tracer"},
		{Syscall: unix.SYS_FUTEX, When: filter.When(inStub, filter.Is(1, host.FutexWake)), Why: "say that the source stub is confined"},
	}, host.OrderRules(page, filter.Allow)...)
}

// StubCalls is the filter of a stub, but for the address of its code.
func StubCalls() []filter.Rule { return stubRules(0) }

// HostCalls are the rules that the platform needs in the Sentry's own filter.
func HostCalls() []filter.Rule {
	rules := []filter.Rule{
		{Syscall: unix.SYS_PIDFD_OPEN, Why: "watch a stub for its death"},
		{Syscall: unix.SYS_EPOLL_CTL, Why: "watch a stub for its death"},
		{Syscall: unix.SYS_EPOLL_PWAIT, Why: "wait for a stub's death"},
		{Syscall: unix.SYS_CLOSE, Why: "stop watching a stub"},
		{Syscall: unix.SYS_SCHED_SETAFFINITY, Why: "keep a stub on the processors that the guest chose"},
	}
	for _, request := range []uint64{
		unix.PTRACE_SYSEMU, unix.PTRACE_GETREGS, unix.PTRACE_SETREGS, unix.PTRACE_GET_SYSCALL_INFO, unix.PTRACE_CONT,
		unix.PTRACE_GETSIGINFO, unix.PTRACE_GETREGSET, unix.PTRACE_SETREGSET, unix.PTRACE_SETSIGMASK,
		unix.PTRACE_SEIZE, unix.PTRACE_INTERRUPT, unix.PTRACE_DETACH,
	} {
		rules = append(rules, filter.Rule{
			Syscall: unix.SYS_PTRACE, When: filter.When(filter.Is(0, request)),
			Why: "run a stub; the PID namespace holds nothing else",
		})
	}
	return append(rules, host.SentryRules()...)
}

func (p *ptrace) Layout() platform.Layout { return p.arena.Layout() }

func (p *ptrace) NewAddressSpace() (platform.AddressSpace, platform.Thread, error) {
	p.sourceMu.Lock()
	defer p.sourceMu.Unlock()
	return p.source.space.Fork(p.source)
}

func (p *ptrace) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.threads {
		t.space.kill()
	}
}

// adopt takes charge of a new stub.
func (p *ptrace) adopt(pid host.PID, in *space) (*thread, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := &thread{p: p, pid: pid, space: in, fpState: make([]byte, platform.FPStateSize())}
	var err error
	if t.pidfd, err = unix.PidfdOpen(int(pid), 0); err == nil {
		err = unix.EpollCtl(p.deaths, unix.EPOLL_CTL_ADD, t.pidfd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(pid)})
	}
	if err == nil && in.dead {
		err = platform.ErrDead
	}
	if err != nil {
		pid.Signal(unix.SIGKILL)
		pid.Reap()
		unix.Close(t.pidfd)
		return nil, err
	}
	if in.leader == nil {
		in.leader, in.threads = t, map[*thread]struct{}{}
		in.Attach(pid, p.Layout(), &p.Limit)
	}
	p.threads[pid], in.threads[t] = t, struct{}{}
	t.stopwatch.Start(pid, true)
	return t, t.SetFPState(nil)
}

// reap removes dead stubs. It cannot wait for any child, since that would take
// the stops that the tracers wait for.
func (p *ptrace) reap() {
	for {
		var event unix.EpollEvent
		_, _, errno := unix.Syscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.deaths), uintptr(unsafe.Pointer(&event)), 1, ^uintptr(0), 0, 0)
		if errors.Is(errno, unix.EINTR) {
			continue
		} else if errno != 0 {
			return
		}
		p.mu.Lock()
		t := p.threads[host.PID(event.Fd)]
		if !t.dead {
			t.space.Lose()
			t.space.kill()
		}
		delete(p.threads, t.pid)
		delete(t.space.threads, t)
		emptied := len(t.space.threads) == 0
		p.mu.Unlock()
		t.stopwatch.Stop()
		if t == t.space.leader {
			t.space.Detach()
		}
		unix.Close(t.pidfd)
		t.pid.ReapInto(&t.space.Tally, emptied)
		if emptied {
			t.space.Freed()
		}
	}
}

func (p *ptrace) NewRunner() platform.Runner { return host.NewRunner(true) }

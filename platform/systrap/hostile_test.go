package systrap

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// shared is one platform for all tests, since it reaps all of the process's children.
var shared = sync.OnceValues(New)

func TestMain(m *testing.M) {
	m.Run()
	if p, err := shared(); err == nil {
		p.Close()
	}
}

const codeAt = 0x100000

// withThread gives body a thread that is about to run code.
func withThread(t *testing.T, code []byte, body func(*thread, platform.Runner)) {
	p, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	space, th, err := p.NewAddressSpace()
	if err != nil {
		t.Fatal(err)
	}
	defer space.Release()
	defer th.Release()
	page := platform.Range{Start: codeAt, End: codeAt + platform.PageSize}
	if err := space.Map(th, platform.Mapping{Range: page, Prot: platform.ProtWrite | platform.ProtExec, FD: platform.Anonymous}); err != nil {
		t.Fatal(err)
	}
	if _, err := space.Write(codeAt, code); err != nil {
		t.Fatal(err)
	}
	th.Registers().Rip = codeAt
	r, done := p.NewRunner(), make(chan struct{})
	r.Start(func() {
		defer close(done)
		body(th.(*thread), r)
	})
	<-done
}

var syscallLoop = []byte{0x0f, 0x05, 0xeb, 0xfc}

func beImpatient(t *testing.T, ticks int) {
	p, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	set := func(ticks int) {
		p.(*systrap).mu.Lock()
		defer p.(*systrap).mu.Unlock()
		p.(*systrap).patience = ticks
	}
	set(ticks)
	t.Cleanup(func() { set(patience) })
}

func checkStillWorks(t *testing.T) {
	withThread(t, syscallLoop, func(th *thread, r platform.Runner) {
		if kind := th.Run(r).Kind; kind != platform.TrapSyscall {
			t.Errorf("another guest's trap is %v, want a syscall", kind)
		}
	})
}

func TestStubReachesThreeHostCallsUnaided(t *testing.T) {
	want := []filter.Syscall{unix.SYS_RT_SIGRETURN, unix.SYS_SCHED_YIELD, unix.SYS_FUTEX}
	if got := filter.Allowed(stubRules(0)); !slices.Equal(got, want) {
		t.Errorf("allowed: %v, want %v", got, want)
	}
}

func TestMaskingTheInterruptIsFatal(t *testing.T) {
	withThread(t, []byte{0xeb, 0xfe}, func(th *thread, r platform.Runner) {
		beImpatient(t, 20)
		th.frame.mask = ^uint64(0)
		for kind := platform.TrapInterrupt; kind != platform.TrapDead; kind = th.Run(r).Kind {
			if kind != platform.TrapInterrupt {
				t.Errorf("trap is %v", kind)
				return
			}
			time.AfterFunc(10*time.Millisecond, th.Interrupt)
		}
	})
}

func TestAHurriedThreadHasLessTime(t *testing.T) {
	withThread(t, []byte{0xeb, 0xfe}, func(th *thread, _ platform.Runner) {
		p, s := th.p, th.stub
		for _, hurried := range []bool{false, true} {
			if hurried {
				th.Hurry()
			}
			p.mu.Lock()
			p.overdue[s] = p.patience / 2
			p.chase(s)
			p.excuse(s)
			if s.dead != hurried {
				t.Errorf("hurried: %v; dead at half its time: %v", hurried, s.dead)
			}
			p.mu.Unlock()
		}
	})
}

func TestUnorderedHostCallIsFatal(t *testing.T) {
	stub := unsafe.Slice((*byte)(stubCode()), 2048)
	for _, number := range []uint64{unix.SYS_MUNMAP, unix.SYS_MPROTECT, unix.SYS_MMAP} {
		withThread(t, nil, func(th *thread, r platform.Runner) {
			instruction := uint64(th.p.arena.Code) + uint64(bytes.Index(stub, syscallLoop[:2]))
			th.registers = platform.Registers{Rip: instruction, Rax: number, Rdi: codeAt, Rsi: platform.PageSize}
			if kind := th.Run(r).Kind; kind != platform.TrapDead {
				t.Errorf("syscall %d: trap is %v, want death", number, kind)
			}
		})
	}
	checkStillWorks(t)
}

func TestOrderedDescriptorOutlivesAForgedReport(t *testing.T) {
	withThread(t, nil, func(th *thread, _ platform.Runner) {
		p, s := th.p, th.stub
		fd, err := unix.MemfdCreate("lent", 0)
		if err != nil {
			t.Error(err)
			return
		}
		defer unix.Close(fd)
		p.mu.Lock()
		defer p.mu.Unlock()
		// The stub stands still, while a sibling reports for it.
		forge := func() (lent uint64) {
			call := host.NewCall(unix.SYS_MMAP, codeAt, platform.PageSize, unix.PROT_READ, unix.MAP_SHARED, uint64(fd))
			if err := s.loans.lend(&call); err != nil {
				t.Error(err)
			}
			p.activate(s, turnCall)
			p.reported(s)
			return call.Args[4]
		}
		lent := forge()
		if _, err := unix.FcntlInt(uintptr(lent), unix.F_GETFD, 0); err != nil || lent == uint64(fd) {
			t.Errorf("the order named descriptor %d for %d, which could be reused (%v)", lent, fd, err)
		}
		if forge(); !s.dead {
			t.Error("a stub can pile up descriptors")
		}
	})
}

func TestReleasingASpaceFreesItsThreadsMailboxes(t *testing.T) {
	withThread(t, nil, func(th *thread, _ platform.Runner) {
		if th.stub.space.Release(); !th.released {
			t.Error("the thread still holds its mailbox")
		}
	})
}

func TestScribblingOnTheMailboxHarmsOnlyTheGuest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		withThread(t, syscallLoop, func(th *thread, r platform.Runner) {
			th.Run(r)
			box := th.stub.box
			box.frame.Store(uint64(th.stub.address) + random.Uint64N(2*mailboxSize) - mailboxSize/2)
			for words, i := (*[stackSize / 8]uint64)(unsafe.Pointer(&box.stack)), 0; i < len(words); i++ {
				words[i] = uint64(th.stub.address) + random.Uint64N(2*mailboxSize)
			}
			if th.checkFrame() {
				start := uintptr(unsafe.Pointer(&box.stack))
				frameEnd := uintptr(unsafe.Pointer(th.frame)) + unsafe.Sizeof(frame{})
				if frameEnd-start > stackSize || uintptr(unsafe.Pointer(&th.fpState[len(th.fpState)-1]))-start >= stackSize {
					t.Error("accepted a frame that leaves the stack")
				}
			}
		})
	}
	checkStillWorks(t)
}

func TestAGuestDoesNotRunWithoutAPostponedMapping(t *testing.T) {
	const unaligned = codeAt + 1
	for _, settles := range []bool{true, false} {
		withThread(t, syscallLoop, func(th *thread, r platform.Runner) {
			if _, err := (laterThread{th}).HostCall(host.NewCall(unix.SYS_MUNMAP, unaligned, platform.PageSize)); err != nil {
				t.Error(err)
			}
			want := platform.TrapDead
			if settles {
				if want = platform.TrapSyscall; th.Settle() != unix.EINVAL {
					t.Error("Settle did not report the failure")
				}
			}
			if kind := th.Run(r).Kind; kind != want {
				t.Errorf("settled: %v; the trap is %v, want %v", settles, kind, want)
			}
		})
	}
}

func TestAStubCannotClaimToHaveFetchedMoreThanItsBuffer(t *testing.T) {
	withThread(t, syscallLoop, func(th *thread, r platform.Runner) {
		th.Run(r)
		for at, length := range map[uint64]uint32{codeAt: transferSize + 1, uint64(th.p.arena.Code): 1, ^uint64(0): 8} {
			th.stub.box.at, th.stub.box.length = at, length
			if th.unpack(); th.fetched.Len() != 0 {
				t.Errorf("accepted %d bytes from %#x", length, at)
			}
		}
	})
}

func TestASyscallFailsIfItsPostedCopyDoes(t *testing.T) {
	const unmapped, fault = 2 * codeAt, ^uint64(unix.EFAULT - 1)
	keepResult := []byte{0x0f, 0x05, 0x48, 0x89, 0xc3, 0xeb, 0xf9} // syscall; mov %rax,%rbx; jmp back
	withThread(t, keepResult, func(th *thread, r platform.Runner) {
		for name, c := range map[string]struct {
			to   platform.Addr
			then func()
			want uint64
		}{
			"to good memory":    {codeAt + 100, func() {}, 1},
			"by the stub":       {unmapped, func() {}, fault},
			"ahead of a second": {unmapped, func() { th.Post(codeAt+100, []byte{1}) }, fault},
			"settled":           {unmapped, func() { th.registers.Rax = -uint64(th.Settle().(unix.Errno)) }, fault},
		} {
			th.Run(r)
			th.registers.Rax = 1
			posted := th.Post(c.to, []byte{1})
			c.then()
			if kind := th.Run(r).Kind; !posted || kind != platform.TrapSyscall || th.registers.Rbx != c.want {
				t.Errorf("%s: posted: %v; the trap is %v, and the result %d", name, posted, kind, int64(th.registers.Rbx))
			}
		}
	})
}

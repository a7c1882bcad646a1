package platform_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/kvm"
	"github.com/redoubt-sandbox/redoubt/platform/ptrace"
	"github.com/redoubt-sandbox/redoubt/platform/systrap"
)

var platforms = map[string]func() (platform.Platform, error){"systrap": systrap.New, "ptrace": ptrace.New, "kvm": newKVM}

func newKVM() (platform.Platform, error) {
	device, err := kvm.Open()
	if err != nil {
		return nil, err
	}
	return kvm.New(device)
}

const chosenPlatform = "REDOUBT_TEST_PLATFORM"

// TestConformance holds every platform to the same behaviours. Each gets a
// process of its own, as PID 1 of a namespace, as in a Sentry.
func TestConformance(t *testing.T) {
	all := maps.Clone(behaviours)
	maps.Copy(all, pagingBehaviours)
	maps.Copy(all, switchingBehaviours)
	for name, start := range platforms {
		t.Run(name, func(t *testing.T) {
			if name == "kvm" && os.Getenv("CI") == "" && unix.Access(kvm.DevicePath, unix.W_OK) != nil {
				t.Skip("needs", kvm.DevicePath)
			}
			if os.Getenv(chosenPlatform) != name {
				cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$", "-test.timeout=10m", "-test.v")
				cmd.Env = append(os.Environ(), chosenPlatform+"="+name)
				cmd.SysProcAttr = &syscall.SysProcAttr{
					Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWPID,
					UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
				}
				if out, err := cmd.CombinedOutput(); err != nil || bytes.Count(out, []byte("--- PASS")) < len(all) {
					t.Fatalf("%v\n%s", err, out)
				}
				return
			}
			p, err := start()
			if err != nil {
				t.Fatal(err)
			}
			defer p.Close()
			for name, behaviour := range all {
				t.Run(name, func(t *testing.T) { withGuest(t, p, behaviour) })
			}
		})
	}
}

const (
	codeAt    platform.Addr = 0x100000
	dataAt    platform.Addr = 0x200000
	readWrite               = platform.ProtRead | platform.ProtWrite
)

// Machine code.
var (
	syscallLoop = []byte{0x0f, 0x05, 0xeb, 0xfc}                   // syscall; jmp back
	busyLoop    = []byte{0xeb, 0xfe}                               // jmp .
	storeByte   = []byte{0x88, 0x07, 0x0f, 0x05}                   // mov %al,(%rdi); syscall
	loadFS      = []byte{0x64, 0x48, 0x8b, 0x1f, 0x0f, 0x05}       // mov %fs:(%rdi),%rbx; syscall
	setVector   = []byte{0x66, 0x48, 0x0f, 0x6e, 0xcb, 0x0f, 0x05} // movq %rbx,%xmm1; syscall
	getVector   = []byte{0x66, 0x48, 0x0f, 0x7e, 0xcb, 0x0f, 0x05} // movq %xmm1,%rbx; syscall
	callRBX     = []byte{0xff, 0xd3, 0x0f, 0x05}                   // call *%rbx; syscall
	int80       = []byte{0xcd, 0x80}
	undefined   = []byte{0x0f, 0x0b}
)

// A guest is a thread with a page of code and a page of data, on its Runner.
type guest struct {
	*testing.T
	p      platform.Platform
	runner platform.Runner
	space  platform.AddressSpace
	thread platform.Thread
}

func pages(start platform.Addr, n int) platform.Range {
	return platform.Range{Start: start, End: start + platform.Addr(n)*platform.PageSize}
}

// onRunner runs body on a new Runner. A failed check ends body by a panic, since
// testing's own way would end the goroutine that a platform lent it.
func onRunner(t *testing.T, p platform.Platform, done func(), body func(platform.Runner)) {
	r := p.NewRunner()
	r.Start(func() {
		defer done()
		defer func() {
			if failure := recover(); failure != nil {
				t.Error(failure)
			}
		}()
		body(r)
	})
}

func withGuest(t *testing.T, p platform.Platform, body func(*guest)) {
	var wg sync.WaitGroup
	wg.Add(1)
	onRunner(t, p, wg.Done, func(r platform.Runner) {
		g := &guest{T: t, p: p, runner: r}
		var err error
		g.space, g.thread, err = p.NewAddressSpace()
		g.must(err)
		defer g.space.Release()
		defer g.thread.Release()
		g.mapAnonymous(pages(codeAt, 1), readWrite|platform.ProtExec, false)
		g.mapAnonymous(pages(dataAt, 1), readWrite, false)
		body(g)
	})
	wg.Wait()
}

func (g *guest) must(err error) {
	if err != nil {
		g.Helper()
		g.Error(err)
		panic("stopped")
	}
}

func expect[T comparable](g *guest, what string, got, want T) {
	if g.Helper(); got != want {
		g.Errorf("%s = %v, want %v", what, got, want)
	}
}

func (g *guest) mapAnonymous(r platform.Range, prot platform.Prot, shared bool) {
	g.must(g.space.Map(g.thread, platform.Mapping{Range: r, Prot: prot, Shared: shared, FD: platform.Anonymous}))
}

func (g *guest) write(addr platform.Addr, data ...byte) {
	_, err := g.space.Write(addr, data)
	g.must(err)
}

func (g *guest) read(addr platform.Addr) byte {
	var b [1]byte
	_, err := g.space.Read(addr, b[:])
	g.must(err)
	return b[0]
}

// next runs to the next trap that is not an interrupt.
func (g *guest) next() platform.Trap {
	for {
		if trap := g.thread.Run(g.runner); trap.Kind != platform.TrapInterrupt {
			return *trap
		}
	}
}

func (g *guest) run(code []byte, registers platform.Registers) platform.Trap {
	g.write(codeAt, code...)
	registers.Rip = uint64(codeAt)
	*g.thread.Registers() = registers
	return g.next()
}

func (g *guest) store(addr platform.Addr, value byte) platform.Trap {
	return g.run(storeByte, platform.Registers{Rdi: uint64(addr), Rax: uint64(value)})
}

// beside runs body for each thread on a Runner of its own, and waits for them.
func (g *guest) beside(space platform.AddressSpace, body func(*guest), threads ...platform.Thread) {
	finished := make(chan struct{}, len(threads))
	for _, thread := range threads {
		onRunner(g.T, g.p, func() { finished <- struct{}{}; g.runner.Wake() }, func(r platform.Runner) {
			defer thread.Release()
			body(&guest{g.T, g.p, r, space, thread})
		})
	}
	for len(finished) < len(threads) {
		g.runner.Sleep()
	}
}

// await returns once done does. Other Runners may need this one's host thread meanwhile.
func (g *guest) await(done func() bool) {
	for !done() {
		time.AfterFunc(100*time.Microsecond, g.runner.Wake)
		g.runner.Sleep()
	}
}

func (g *guest) word(addr platform.Addr) uint64 {
	var b [8]byte
	_, err := g.space.Read(addr, b[:])
	g.must(err)
	return binary.LittleEndian.Uint64(b[:])
}

// awaitCount returns once guest code has changed a counter.
func (g *guest) awaitCount(addr platform.Addr) {
	before := g.word(addr)
	g.await(func() bool { return g.word(addr) != before })
}

// A worker is another thread, which runs the code at codeAt up to its first trap.
type worker struct {
	thread   platform.Thread
	stopping atomic.Bool
	trap     atomic.Pointer[platform.Trap]
}

func (g *guest) startWorker(registers platform.Registers) *worker {
	thread, err := g.space.NewThread(g.thread)
	g.must(err)
	registers.Rip = uint64(codeAt)
	*thread.Registers() = registers
	w := &worker{thread: thread}
	var trap platform.Trap
	onRunner(g.T, g.p, func() { w.trap.Store(&trap) }, func(r platform.Runner) {
		defer thread.Release()
		for trap.Kind == platform.TrapInterrupt && !w.stopping.Load() {
			trap = *thread.Run(r)
		}
	})
	return w
}

func (g *guest) join(w *worker) platform.Trap {
	g.await(func() bool { return w.trap.Load() != nil })
	return *w.trap.Load()
}

func (g *guest) stop(w *worker) platform.Trap {
	w.stopping.Store(true)
	w.thread.Interrupt()
	return g.join(w)
}

var behaviours = map[string]func(*guest){
	"a syscall traps and keeps the registers": func(g *guest) {
		in := platform.Registers{Rax: unix.SYS_EXIT_GROUP, Rbx: 2, Rdx: 3, Rsi: 4, Rdi: 5, Rbp: 6, Rsp: 7, R8: 8, R9: 9, R10: 10, R12: 12, R13: 13, R14: 14, R15: 15}
		expect(g, "trap", g.run(syscallLoop, in).Kind, platform.TrapSyscall)
		out := *g.thread.Registers()
		in.Orig_rax, in.Rip = unix.SYS_EXIT_GROUP, uint64(codeAt)+2
		in.Rax, in.Rcx, in.R11, in.Eflags, in.Cs, in.Ss = out.Rax, out.Rcx, out.R11, out.Eflags, out.Cs, out.Ss
		expect(g, "registers", out, in)
	},
	"every syscall number traps": func(g *guest) {
		g.run(syscallLoop, platform.Registers{})
		for _, base := range []uint64{0, 1 << 30} { // the second is x32
			for number := base; number < base+512; number++ {
				if number == 335 || number == 336 {
					continue // Linux exempts uretprobe and uprobe from seccomp
				}
				g.thread.Registers().Rax = number
				expect(g, "trap", g.next().Kind, platform.TrapSyscall)
				expect(g, "number", g.thread.Registers().Orig_rax, number)
			}
		}
	},
	"int 0x80 is no 64-bit syscall": func(g *guest) {
		// A host without 32-bit support raises a fault instead.
		if kind := g.run(int80, platform.Registers{Rax: 1}).Kind; kind != platform.TrapFault {
			expect(g, "trap", kind, platform.TrapForeignSyscall)
		}
	},
	"32-bit code traps and lives": func(g *guest) {
		in32Bits := platform.Registers{Cs: 0x23, Ss: 0x2b, Rax: 20, Rsp: uint64(dataAt) + 64, Rbp: uint64(dataAt) + 64}
		trap := g.run([]byte{0xcc}, in32Bits)
		expect(g, "a breakpoint", [2]uint64{uint64(trap.Signal), g.thread.Registers().Rip}, [2]uint64{uint64(unix.SIGTRAP), uint64(codeAt) + 1})
		// Intel's processors have no syscall instruction in this mode.
		if kind := g.run(syscallLoop, in32Bits).Kind; kind != platform.TrapFault {
			expect(g, "trap", kind, platform.TrapForeignSyscall)
		}
	},
	"the vsyscall page traps": func(g *guest) {
		const vsyscallTime = 0xffffffffff600400
		if g.run(callRBX, platform.Registers{Rbx: vsyscallTime, Rsp: uint64(dataAt) + 64}).Kind != platform.TrapFault {
			expect(g, "number", g.thread.Registers().Orig_rax, unix.SYS_TIME)
			expect(g, "return address", g.thread.Registers().Rip, uint64(codeAt)+2)
		}
	},
	"faults are described": func(g *guest) {
		const mapError, accessError, pageFault, userWrite = 1, 2, 14, 6
		trap := g.store(0x300008, 1)
		expect(g, "unmapped", [3]uint64{uint64(trap.Signal), uint64(trap.Code), uint64(trap.Addr)}, [3]uint64{uint64(unix.SIGSEGV), mapError, 0x300008})
		g.must(g.space.Protect(g.thread, pages(dataAt, 1), platform.ProtRead))
		trap = g.store(dataAt, 1)
		expect(g, "read-only", [3]uint64{uint64(trap.Code), uint64(trap.Exception), trap.ErrorCode & userWrite}, [3]uint64{accessError, pageFault, userWrite})
		expect(g, "undefined instruction", g.run(undefined, platform.Registers{}).Signal, unix.SIGILL)
	},
	"copies stop where the mappings do": func(g *guest) {
		n, err := g.space.Write(dataAt+platform.PageSize-3, make([]byte, 8))
		expect(g, "bytes written", n, 3)
		expect[error](g, "error", err, unix.EFAULT)
		for offset := platform.Addr(0); offset < 4<<20; offset += platform.PageSize {
			_, err = g.space.Write(g.p.Layout().Max+offset, []byte{0})
			expect[error](g, "error above the guest's memory", err, unix.EFAULT)
		}
		expect[error](g, "unmapping above it", g.space.Unmap(g.thread, pages(g.p.Layout().Max, 1)), unix.EINVAL)
	},
	"mappings move, empty and go": func(g *guest) {
		g.write(dataAt, 7)
		g.must(g.space.Remap(g.thread, pages(dataAt, 1), pages(0x400000, 2)))
		g.must(g.space.Remap(g.thread, pages(0x400000, 2), pages(0x400000, 3)))
		expect(g, "moved byte", g.read(0x400000), 7)
		expect(g, "store to the new end", g.store(0x402000, 1).Kind, platform.TrapSyscall)
		expect(g, "store to the old place", g.store(dataAt, 1).Kind, platform.TrapFault)
		g.must(g.space.Discard(g.thread, pages(0x400000, 1)))
		expect(g, "discarded byte", g.read(0x400000), 0)
		g.must(g.space.Unmap(g.thread, pages(0x400000, 3)))
		expect(g, "store after unmap", g.store(0x400000, 1).Kind, platform.TrapFault)
	},
	"files are mapped shared and private": func(g *guest) {
		fd, err := unix.MemfdCreate("test", 0)
		g.must(err)
		defer unix.Close(fd)
		g.must(unix.Ftruncate(fd, platform.PageSize))
		g.must(g.space.Map(g.thread, platform.Mapping{Range: pages(0x400000, 2), Prot: readWrite, Shared: true, FD: platform.HostFD(fd)}))
		g.must(g.space.Map(g.thread, platform.Mapping{Range: pages(0x500000, 1), Prot: readWrite, FD: platform.HostFD(fd)}))
		g.store(0x400000, 1)
		g.store(0x500001, 2)
		var contents [2]byte
		_, err = unix.Pread(fd, contents[:], 0)
		g.must(err)
		expect(g, "file", contents, [2]byte{1, 0})
		expect(g, "store past the end", g.store(0x401000, 1).Signal, unix.SIGBUS)
	},
	"compare and swap": func(g *guest) {
		for _, step := range []struct{ old, next, found uint32 }{{0, 5, 0}, {4, 6, 5}, {5, 1 << 31, 5}, {0, 0, 1 << 31}} {
			found, err := g.space.CompareAndSwap(g.thread, dataAt, step.old, step.next)
			g.must(err)
			expect(g, "found", found, step.found)
		}
	},
	"fork copies private memory and shares the rest": func(g *guest) {
		g.mapAnonymous(pages(0x400000, 1), readWrite, true)
		g.store(dataAt, 1)
		space, thread, err := g.space.Fork(g.thread)
		g.must(err)
		defer space.Release()
		g.must(space.Unmap(thread, pages(0x600000, 1))) // before it is handed on
		g.beside(space, func(child *guest) {
			expect(child, "inherited byte", child.read(dataAt), 1)
			child.store(dataAt, 2)
			child.store(0x400000, 3)
		}, thread)
		expect(g, "private byte", g.read(dataAt), 1)
		expect(g, "shared byte", g.read(0x400000), 3)
	},
	"many threads share memory and start clean": func(g *guest) {
		g.write(codeAt, append(bytes.Clone(getVector), append(setVector, storeByte...)...)...)
		for range 2 {
			threads := make([]platform.Thread, 100)
			for i := range threads {
				var err error
				threads[i], err = g.space.NewThread(g.thread)
				g.must(err)
				*threads[i].Registers() = platform.Registers{Rip: uint64(codeAt), Rdi: uint64(dataAt) + uint64(i)}
			}
			g.beside(g.space, func(other *guest) {
				r := other.thread.Registers()
				other.next()
				expect(other, "initial xmm1", r.Rbx, 0)
				r.Rbx = 99
				other.next()
				r.Rax = 1
				other.next()
			}, threads...)
			for i := range threads {
				expect(g, "stored byte", g.read(dataAt+platform.Addr(i)), 1)
			}
			g.write(dataAt, make([]byte, len(threads))...)
		}
	},
	"the FS base is loaded": func(g *guest) {
		g.write(dataAt+8, 42)
		g.run(loadFS, platform.Registers{Fs_base: uint64(dataAt), Gs_base: 0x1000, Rdi: 8})
		r := g.thread.Registers()
		expect(g, "value and bases", [3]uint64{r.Rbx, r.Fs_base, r.Gs_base}, [3]uint64{42, uint64(dataAt), 0x1000})
	},
	"vector state is saved and restored": func(g *guest) {
		const xmm1, mxcsr = 176, 24
		g.run(setVector, platform.Registers{Rbx: 1234})
		g.mapAnonymous(pages(dataAt, 1), readWrite, false) // an order must not disturb it
		state := make([]byte, platform.FPStateSize())
		g.must(g.thread.FPState(state))
		expect(g, "saved xmm1", binary.LittleEndian.Uint64(state[xmm1:]), 1234)
		g.must(g.thread.SetFPState(nil))
		g.run(getVector, platform.Registers{})
		expect(g, "xmm1 after a reset", g.thread.Registers().Rbx, 0)
		g.must(g.thread.SetFPState(state))
		g.run(getVector, platform.Registers{})
		expect(g, "restored xmm1", g.thread.Registers().Rbx, 1234)
		state[mxcsr+3] = 0xff
		expect[error](g, "loading a bad state", g.thread.SetFPState(state), unix.EINVAL)
	},
	"a busy thread is interrupted and timed": func(g *guest) {
		g.write(codeAt, busyLoop...)
		g.thread.Registers().Rip = uint64(codeAt)
		g.thread.Interrupt()
		expect(g, "trap", g.thread.Run(g.runner).Kind, platform.TrapInterrupt)
		for g.thread.CPUTime().User < 20*time.Millisecond {
			time.AfterFunc(5*time.Millisecond, g.thread.Interrupt)
			expect(g, "trap", g.thread.Run(g.runner).Kind, platform.TrapInterrupt)
		}
	},
	"the vDSO can be read": func(g *guest) {
		magic := make([]byte, 4)
		_, err := g.space.Read(g.p.Layout().VDSO.Start, magic)
		g.must(err)
		expect(g, "magic", string(magic), "\x7fELF")
	},
	"a thread that dies says so": func(g *guest) {
		died := make(chan struct{}, 1)
		g.thread.OnDeath(func() { died <- struct{}{}; g.runner.Wake() })
		expect(g, "trap", g.run(syscallLoop, platform.Registers{Fs_base: 1 << 63}).Kind, platform.TrapDead)
		for len(died) == 0 {
			g.runner.Sleep()
		}
		if err := g.space.Unmap(g.thread, pages(dataAt, 1)); !errors.Is(err, platform.ErrDead) {
			g.Errorf("Unmap: %v, want ErrDead", err)
		}
	},
	"the stub's own syscall instructions give the guest nothing": func(g *guest) {
		g.mapAnonymous(pages(0x400000, 1), readWrite, true)
		g.write(codeAt, 0xf3, 0xa4, 0x0f, 0x05) // rep movsb; syscall
		*g.thread.Registers() = platform.Registers{Rip: uint64(codeAt), Rsi: uint64(g.p.Layout().Max), Rdi: uint64(dataAt), Rcx: platform.PageSize}
		if trap := g.next(); trap.Kind == platform.TrapFault {
			// A stub that the guest cannot read, it must not be able to run either.
			*g.thread.Registers() = platform.Registers{Rip: uint64(g.p.Layout().Max)}
			expect(g, "a jump to the stub", g.next().Signal, unix.SIGSEGV)
			return
		}
		stub := make([]byte, platform.PageSize)
		_, err := g.space.Read(dataAt, stub)
		g.must(err)
		offset := bytes.Index(stub, syscallLoop[:2])
		for _, number := range []uint64{unix.SYS_MUNMAP, unix.SYS_KILL, unix.SYS_WRITE} {
			space, thread, err := g.space.Fork(g.thread)
			g.must(err)
			g.beside(space, func(child *guest) {
				*thread.Registers() = platform.Registers{Rip: uint64(g.p.Layout().Max) + uint64(offset), Rax: number, Rdi: uint64(dataAt), Rsi: platform.PageSize}
				if kind := child.next().Kind; kind != platform.TrapDead {
					expect(child, "trap", kind, platform.TrapSyscall)
					child.read(dataAt)
				}
			}, thread)
			space.Release()
		}
		expect(g, "the parent's trap", g.store(0x400000, 1).Kind, platform.TrapSyscall)
	},
}

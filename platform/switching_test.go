package platform_test

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// keepState counts for as long as XMM1 and the words at FS and GS equal RBX.
var keepState = []byte{
	0x66, 0x48, 0x0f, 0x6e, 0xcb, // movq %rbx,%xmm1
	0x48, 0xff, 0x07, // again: incq (%rdi)
	0x66, 0x48, 0x0f, 0x7e, 0xc8, // movq %xmm1,%rax
	0x64, 0x48, 0x33, 0x04, 0x25, 0, 0, 0, 0, // xor %fs:0,%rax
	0x65, 0x48, 0x8b, 0x0c, 0x25, 0, 0, 0, 0, // mov %gs:0,%rcx
	0x48, 0x31, 0xd9, 0x48, 0x09, 0xc8, // xor %rbx,%rcx; or %rcx,%rax
	0x74, 0xde, 0x0f, 0x0b, // jz again; ud2
}

var switchingBehaviours = map[string]func(*guest){
	"more busy threads than processors all run, each with its own state": func(g *guest) {
		workers := make([]*worker, 10*runtime.NumCPU())
		g.mapAnonymous(pages(areaAt, len(workers)), readWrite, false)
		own := func(i int) platform.Addr { return pages(areaAt, i).End }
		g.write(codeAt, keepState...)
		for i := range workers {
			g.write(own(i), byte(i), byte(i>>8), 1)
			base := uint64(own(i))
			workers[i] = g.startWorker(platform.Registers{Rbx: 1<<16 + uint64(i), Rdi: base + 8, Fs_base: base, Gs_base: base})
		}
		for range 3 {
			before := make([]uint64, len(workers))
			for i := range workers {
				before[i] = g.word(own(i) + 8)
			}
			for i, w := range workers {
				g.await(func() bool { return g.word(own(i)+8) != before[i] || w.trap.Load() != nil })
			}
		}
		for _, w := range workers {
			expect(g, "trap", g.stop(w).Kind, platform.TrapInterrupt)
		}
	},
	"interrupts neither lose a trap nor add one": func(g *guest) {
		var done atomic.Bool
		stopped := make(chan struct{})
		defer func() { done.Store(true); <-stopped }()
		go func() {
			defer close(stopped)
			for i := time.Duration(0); !done.Load(); i++ {
				for start := time.Now(); time.Since(start) < i%200*time.Microsecond; {
				}
				g.thread.Interrupt()
			}
		}()
		// inc %rbx; int3; inc %rbx; syscall; inc %rbx; ud2
		code := []byte{0x48, 0xff, 0xc3, 0xcc, 0x48, 0xff, 0xc3, 0x0f, 0x05, 0x48, 0xff, 0xc3, 0x0f, 0x0b}
		for range 500 {
			r := g.thread.Registers()
			expect(g, "the breakpoint", [2]uint64{uint64(g.run(code, platform.Registers{}).Signal), r.Rbx}, [2]uint64{uint64(unix.SIGTRAP), 1})
			expect(g, "the syscall", [2]uint64{uint64(g.next().Kind), r.Rbx}, [2]uint64{uint64(platform.TrapSyscall), 2})
			expect(g, "the fault", [2]uint64{uint64(g.next().Signal), r.Rbx}, [2]uint64{uint64(unix.SIGILL), 3})
		}
	},
	"guest code has no privilege": func(g *guest) {
		const ioplAndVirtual = 3<<12 | 1<<17
		for name, code := range map[string][]byte{
			"out": {0xe6, 0x00}, "hlt": {0xf4}, "cli": {0xfa}, "mov from cr3": {0x0f, 0x20, 0xd8}, "rdmsr": {0x0f, 0x32}, "int 14": {0xcd, 14},
		} {
			trap := g.run(append(code, syscallLoop...), platform.Registers{Eflags: ioplAndVirtual})
			expect(g, name, [2]uint64{uint64(trap.Signal), g.thread.Registers().Rip}, [2]uint64{uint64(unix.SIGSEGV), uint64(codeAt)})
		}
		for _, offset := range []platform.Addr{0, 1 << 30, 1<<30 + 1<<20, 2 << 30} {
			expect(g, "a store above the guest's memory", g.store(g.p.Layout().Max+offset, 1).Signal, unix.SIGSEGV)
		}
		expect(g, "a store to the vDSO", g.store(g.p.Layout().VDSO.Start, 1).Signal, unix.SIGSEGV)
	},
}

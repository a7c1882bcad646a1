package platform_test

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

const (
	areaAt, elsewhere platform.Addr = 0x40000000, 0x80000000

	// A flag for guest code to watch, and a counter that shows that it runs.
	flagAt, counterAt = dataAt, dataAt + 8
)

// Machine code.
var (
	// mov (%rsi),%rbx; mov %al,(%rdi); incq 8(%rsi); test %rbx,%rbx; jz back; syscall
	storeUntilFlag = []byte{0x48, 0x8b, 0x1e, 0x88, 0x07, 0x48, 0xff, 0x46, 0x08, 0x48, 0x85, 0xdb, 0x74, 0xf2, 0x0f, 0x05}
	// mov (%rsi),%rbx; mov (%rdi),%al; incq 8(%rsi); test %rbx,%rbx; jz back; syscall
	loadUntilFlag = []byte{0x48, 0x8b, 0x1e, 0x8a, 0x07, 0x48, 0xff, 0x46, 0x08, 0x48, 0x85, 0xdb, 0x74, 0xf2, 0x0f, 0x05}

	fillPages = []byte{0x88, 0x07, 0x48, 0x01, 0xf7, 0xe2, 0xf9, 0x0f, 0x05} // mov %al,(%rdi); add %rsi,%rdi; loop back; syscall
	loadByte  = []byte{0x8a, 0x07, 0x0f, 0x05}                               // mov (%rdi),%al; syscall
	countUp   = []byte{0x48, 0xff, 0x07, 0xeb, 0xfb}                         // incq (%rdi); jmp back
)

// load returns the byte that guest code reads.
func (g *guest) load(addr platform.Addr) byte {
	expect(g, "trap of a load", g.run(loadByte, platform.Registers{Rdi: uint64(addr)}).Kind, platform.TrapSyscall)
	return byte(g.thread.Registers().Orig_rax)
}

func (g *guest) memfd(size int64) platform.HostFD {
	fd, err := unix.MemfdCreate("test", 0)
	g.must(err)
	g.Cleanup(func() { unix.Close(fd) })
	g.must(unix.Ftruncate(fd, size))
	return platform.HostFD(fd)
}

// against runs code that watches the flag on a worker, and sets the flag as soon as change has returned.
func (g *guest) against(code []byte, addr platform.Addr, change func()) (platform.Trap, *platform.Registers) {
	g.write(codeAt, code...)
	g.write(flagAt, 0)
	w := g.startWorker(platform.Registers{Rsi: uint64(flagAt), Rdi: uint64(addr)})
	g.awaitCount(counterAt)
	change()
	g.write(flagAt, 1)
	return g.join(w), w.thread.Registers()
}

// revoke takes away touched pages, stride pages apart, under a thread that writes the last.
func (g *guest) revoke(count, stride int, shared bool) {
	area := pages(areaAt, (count-1)*stride+1)
	last := area.End - platform.PageSize
	for how, take := range map[string]func() error{
		"unmap":         func() error { return g.space.Unmap(g.thread, area) },
		"write-protect": func() error { return g.space.Protect(g.thread, area, platform.ProtRead) },
		"protect":       func() error { return g.space.Protect(g.thread, area, 0) },
		"move":          func() error { return g.space.Remap(g.thread, area, pages(elsewhere, (count-1)*stride+1)) },
		"replace": func() error {
			return g.space.Map(g.thread, platform.Mapping{Range: area, Prot: platform.ProtRead, FD: platform.Anonymous})
		},
	} {
		// The page after the area keeps shared memory alive, so that only the revocation can cause the fault.
		g.mapAnonymous(platform.Range{Start: area.Start, End: area.End + platform.PageSize}, readWrite, shared)
		g.run(fillPages, platform.Registers{Rdi: uint64(areaAt), Rsi: uint64(stride) * platform.PageSize, Rcx: uint64(count)})
		trap, _ := g.against(storeUntilFlag, last, func() { g.must(take()) })
		what := fmt.Sprintf("%s of %d pages (shared: %t): ", how, count, shared)
		expect(g, what+"the other thread's fault", [2]uint64{uint64(trap.Signal), uint64(trap.Addr)}, [2]uint64{uint64(unix.SIGSEGV), uint64(last)})
		expect(g, what+"this thread's fault", g.store(areaAt, 1).Signal, unix.SIGSEGV)
	}
}

var pagingBehaviours = map[string]func(*guest){
	"a page that one thread takes away faults at once in another": func(g *guest) {
		// One page, a full table, and a few pages in each of many tables.
		for _, size := range [][2]int{{1, 1}, {512, 1}, {1100, 16}} {
			g.revoke(size[0], size[1], false)
			g.revoke(size[0], size[1], true)
		}
	},
	"a running thread sees a page's new contents": func(g *guest) {
		g.mapAnonymous(pages(areaAt, 1), readWrite, false)
		g.store(areaAt, 1)
		child, _, err := g.space.Fork(g.thread)
		g.must(err)
		defer child.Release()
		_, r := g.against(loadUntilFlag, areaAt, func() { g.write(areaAt, 2) })
		expect(g, "the byte after a copy on write", r.Orig_rax, 2)
		_, r = g.against(loadUntilFlag, areaAt, func() { g.must(g.space.Discard(g.thread, pages(areaAt, 1))) })
		expect(g, "the byte after a discard", r.Orig_rax, 0)
	},
	"a running thread does not write to a fork's copy": func(g *guest) {
		g.write(codeAt, countUp...)
		w := g.startWorker(platform.Registers{Rdi: uint64(counterAt)})
		defer g.stop(w)
		for range 20 {
			g.awaitCount(counterAt)
			space, _, err := g.space.Fork(g.thread)
			g.must(err)
			child := guest{T: g.T, space: space}
			before := child.word(counterAt)
			g.awaitCount(counterAt)
			expect(g, "the child's counter", child.word(counterAt), before)
			space.Release()
		}
	},
	"code runs only where it may": func(g *guest) {
		const fetch = 16
		g.write(dataAt, syscallLoop...)
		for _, prot := range []platform.Prot{readWrite, readWrite | platform.ProtExec, platform.ProtRead} {
			g.must(g.space.Protect(g.thread, pages(dataAt, 1), prot))
			*g.thread.Registers() = platform.Registers{Rip: uint64(dataAt)}
			if trap := g.next(); prot&platform.ProtExec != 0 {
				expect(g, "trap", trap.Kind, platform.TrapSyscall)
			} else {
				expect(g, "fault", [3]uint64{uint64(trap.Signal), uint64(trap.Addr), trap.ErrorCode & fetch}, [3]uint64{uint64(unix.SIGSEGV), uint64(dataAt), fetch})
			}
		}
	},
	"a file that the host truncates raises SIGBUS": func(g *guest) {
		const second = areaAt + platform.PageSize
		for _, shared := range []bool{false, true} {
			fd := g.memfd(2 * platform.PageSize)
			_, err := unix.Pwrite(int(fd), []byte{1, 2}, platform.PageSize-1)
			g.must(err)
			g.must(g.space.Map(g.thread, platform.Mapping{Range: pages(areaAt, 2), Prot: readWrite, Shared: shared, FD: fd}))
			trap, _ := g.against(loadUntilFlag, second, func() { g.must(unix.Ftruncate(int(fd), platform.PageSize)) })
			expect(g, "fault", [2]uint64{uint64(trap.Signal), uint64(trap.Addr)}, [2]uint64{uint64(unix.SIGBUS), uint64(second)})
			n, err := g.space.Read(second-1, make([]byte, 2))
			expect(g, "a copy across the end", fmt.Sprint(n, err), fmt.Sprint(1, unix.EFAULT))
			expect(g, "the last byte", g.load(second-1), 1)
			g.must(unix.Ftruncate(int(fd), 2*platform.PageSize))
			expect(g, "a byte that is back", g.load(second), 0)
		}
	},
	"copies survive a file that shrinks and grows": func(g *guest) {
		const size = 16 * platform.PageSize
		fd := g.memfd(size)
		g.must(g.space.Map(g.thread, platform.Mapping{Range: pages(areaAt, 16), Prot: readWrite, Shared: true, FD: fd}))
		done := make(chan error, 1)
		go func() {
			var err error
			for i := int64(0); i < 2000 && err == nil; i++ {
				err = unix.Ftruncate(int(fd), i%2*size)
			}
			done <- err
		}()
		for buffer := make([]byte, size); len(done) == 0; {
			for _, transfer := range []func(platform.Addr, []byte) (int, error){g.space.Write, g.space.Read} {
				n, err := transfer(areaAt, buffer)
				expect(g, "a short copy is an error", err != nil, n < size)
			}
		}
		g.must(<-done)
	},
	"a mapping of a file grows without its descriptor": func(g *guest) {
		fd, err := unix.MemfdCreate("test", 0)
		g.must(err)
		other, err := unix.Dup(fd)
		g.must(err)
		defer unix.Close(other)
		g.must(g.space.Map(g.thread, platform.Mapping{Range: pages(areaAt, 1), Prot: readWrite, FD: platform.HostFD(fd), Offset: platform.PageSize}))
		unix.Close(fd)
		_, err = unix.Pwrite(other, []byte{7}, 3*platform.PageSize)
		g.must(err)
		g.store(areaAt, 5)
		g.must(g.space.Remap(g.thread, pages(areaAt, 1), pages(elsewhere, 3)))
		expect(g, "the private and the new byte", [2]byte{g.load(elsewhere), g.load(elsewhere + 2*platform.PageSize)}, [2]byte{5, 7})
	},
	"no address space sees what an earlier one had": func(g *guest) {
		// Enough of them for every page of theirs to be used again, by one with a different layout.
		const places = 13
		fd := g.memfd(platform.PageSize)
		g.must(g.space.Map(g.thread, platform.Mapping{Range: pages(areaAt, 1), Prot: readWrite, Shared: true, FD: fd}))
		place := func(i int) platform.Addr { return platform.Addr(1+i%places) << 39 }
		for i := range 200 {
			space, thread, err := g.space.Fork(g.thread)
			g.must(err)
			g.beside(space, func(child *guest) {
				for j := i; j < i+places; j++ {
					if j < i+places/2 {
						child.must(space.Map(thread, platform.Mapping{Range: pages(place(j), 1), Prot: readWrite, Shared: true, FD: fd}))
						child.store(place(j), 1)
						continue
					}
					child.mapAnonymous(pages(place(j), 1), readWrite, false)
					expect(child, "a fresh byte", child.load(place(j)), 0)
				}
				child.store(place(i-1+places), 1)
			}, thread)
			space.Release()
		}
	},
}

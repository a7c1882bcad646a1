package kvm

import (
	"errors"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

const (
	codeAt, areaAt platform.Addr = 0x100000, 0x40000000

	readWrite = platform.ProtRead | platform.ProtWrite
)

func newMachine(t *testing.T) *machine {
	device, err := Open()
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	must(t, err)
	p, err := New(device)
	must(t, err)
	m := p.(*machine)
	t.Cleanup(func() {
		m.Close()
		must(t, unix.MunmapPtr(m.views.window, windowSize)) // or a few machines would fill this process
	})
	return m
}

func must(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

// A guest is an address space whose code writes to pages.
type guest struct {
	*space
	*testing.T
	thread platform.Thread
}

func newGuest(t *testing.T, m *machine) guest {
	as, thread, err := m.NewAddressSpace()
	must(t, err)
	g := guest{as.(*space), t, thread}
	must(t, g.mapAnonymous(codeAt, pageSize, readWrite|platform.ProtExec, false))
	_, err = as.Write(codeAt, []byte{0x88, 0x07, 0x48, 0x01, 0xf7, 0xe2, 0xf9, 0x0f, 0x05}) // mov %al,(%rdi); add %rsi,%rdi; loop back; syscall
	must(t, err)
	return g
}

func (g guest) mapAnonymous(at, size platform.Addr, prot platform.Prot, shared bool) error {
	return g.Map(g.thread, platform.Mapping{Range: platform.Range{Start: at, End: at + size}, Prot: prot, Shared: shared, NoReserve: true, FD: platform.Anonymous})
}

// touch requires that writing count bytes, stride apart, ends in a trap of the given kind.
func (g guest) touch(count uint64, stride platform.Addr, want platform.TrapKind) {
	g.Helper()
	*g.thread.Registers() = platform.Registers{Rip: uint64(codeAt), Rax: 1, Rdi: uint64(areaAt), Rsi: uint64(stride), Rcx: count}
	trap := g.thread.Run(nil)
	for trap.Kind == platform.TrapInterrupt {
		trap = g.thread.Run(nil)
	}
	if trap.Kind != want {
		g.Fatalf("the trap is %+v, want kind %d", *trap, want)
	}
}

// residentFrames asks the host.
func residentFrames(t *testing.T, m *machine) (count int) {
	states := make([]byte, len(m.frames.banks)*framesPerBank)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Add(m.frames.slots.base, framesStart)), uintptr(len(states)*pageSize), uintptr(unsafe.Pointer(&states[0])))
	if errno != 0 {
		t.Fatal(errno)
	}
	for _, state := range states {
		count += int(state & 1)
	}
	return count
}

func TestFreedMemoryGoesBackToTheHost(t *testing.T) {
	const pages = 1024
	m := newMachine(t)
	g := newGuest(t, m)
	expect := func(when string, want int) {
		if t.Helper(); residentFrames(t, m) != want {
			t.Errorf("%s, %d frames are in memory, want %d", when, residentFrames(t, m), want)
		}
	}
	part := func(from, to platform.Addr) platform.Range {
		return platform.Range{Start: areaAt + from*pageSize, End: areaAt + to*pageSize}
	}
	must(t, g.mapAnonymous(areaAt, 1<<30, readWrite, false))
	g.touch(pages, pageSize, platform.TrapSyscall)
	expect("after writes", 1+pages)
	must(t, g.Discard(g.thread, part(0, 100)))
	must(t, g.Unmap(g.thread, part(100, 200)))
	expect("after a discard and an unmap", 1+pages-200)
	child, _, err := g.Fork(g.thread)
	must(t, err)
	g.Release()
	expect("while only a fork has them", 1+pages-200)
	child.Release()
	expect("at the end", 0)
}

func TestAFullMachineKillsOnlyTheProcessThatAsks(t *testing.T) {
	for name, exhaust := range map[string]func(g guest){
		"frames": func(g guest) {
			g.m.frames.end = framesStart + bankSize
			must(g.T, g.mapAnonymous(areaAt, 1<<40, readWrite, false))
			g.touch(1<<10, frameBlock, platform.TrapDead)
		},
		"tables": func(g guest) {
			g.m.tables.fresh = tablesEnd - bankSize
			_, err := g.m.tables.takeRun(framesPerBank - 100)
			must(g.T, err)
			must(g.T, g.mapAnonymous(areaAt, 1<<40, readWrite, false))
			g.touch(1<<10, 1<<30, platform.TrapDead)
		},
		"banks of views": func(g guest) {
			g.m.views.end = g.m.views.fresh + 4*bankSize
			must(g.T, g.mapAnonymous(areaAt, 1<<40, readWrite, true))
			g.touch(1<<10, bankSize, platform.TrapDead)
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			bystander, greedy := newGuest(t, m), newGuest(t, m)
			exhaust(greedy)
			must(t, bystander.mapAnonymous(areaAt, 8<<20, readWrite, false))
			must(t, bystander.mapAnonymous(areaAt+8<<20, 8<<20, readWrite, true))
			greedy.Release()
			bystander.touch(8, 2<<20, platform.TrapSyscall)
		})
	}
}

func TestABudgetKillsTheLargestProcess(t *testing.T) {
	const room = 2048
	m := newMachine(t)
	kills := 0
	m.SetBudget(&platform.Budget{Room: func() int64 { return room * pageSize }, Killed: func() { kills++ }})
	sparse, large, growing := newGuest(t, m), newGuest(t, m), newGuest(t, m)
	for _, g := range []guest{sparse, large, growing} {
		must(t, g.mapAnonymous(areaAt, 1<<30, readWrite, false))
	}
	sparse.touch(100, frameBlock, platform.TrapSyscall) // What is only mapped ahead costs nothing.
	large.touch(room*3/4, pageSize, platform.TrapSyscall)
	growing.touch(room*3/4, pageSize, platform.TrapSyscall)
	large.touch(1, 0, platform.TrapDead)
	sparse.touch(100, frameBlock, platform.TrapSyscall)
	if resident := residentFrames(t, m); kills != 1 || resident != 2+100+room*3/4 {
		t.Errorf("after %d kills, %d frames are in memory", kills, resident)
	}
}

func TestABudgetCountsEveryKindOfMemory(t *testing.T) {
	const room = 1024
	for name, hog := range map[string]func(g guest){
		"shared": func(g guest) {
			must(g.T, g.mapAnonymous(areaAt, 1<<30, readWrite, true))
			g.touch(room/2, frameBlock, platform.TrapSyscall) // Only what is touched counts.
			g.touch(2*room, pageSize, platform.TrapDead)
		},
		"tables": func(g guest) {
			must(g.T, g.mapAnonymous(areaAt, 1<<40, readWrite, false))
			g.touch(room/2, 1<<30, platform.TrapDead)
		},
		"populated": func(g guest) {
			must(g.T, g.mapAnonymous(areaAt, 1<<26, readWrite, false))
			if err := g.Populate(g.thread, around(areaAt, 1<<26), true); !errors.Is(err, platform.ErrDead) {
				g.Errorf("Populate: %v, want ErrDead", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.SetBudget(&platform.Budget{Room: func() int64 { return room * pageSize }, Killed: func() {}})
			bystander := newGuest(t, m)
			hog(newGuest(t, m))
			must(t, bystander.mapAnonymous(areaAt, 1<<30, readWrite, true))
			bystander.touch(room/2, pageSize, platform.TrapSyscall)
		})
	}
}

func TestRing0CannotStrayIntoGuestCode(t *testing.T) {
	g := newGuest(t, newMachine(t))
	page := around(platform.Addr(strayEntry), pageSize)
	for what, err := range map[string]error{
		"mapping": g.mapAnonymous(page.Start, pageSize, platform.ProtExec, false),
		"moving":  g.Remap(g.thread, around(codeAt, pageSize), page),
	} {
		if !errors.Is(err, unix.EPERM) {
			t.Errorf("%s a page there: %v, want EPERM", what, err)
		}
	}
}

func TestViewsLeaveTheRuntimeItsHostMappings(t *testing.T) {
	m := newMachine(t)
	m.views.room = 10
	g := newGuest(t, m)
	for i := range platform.Addr(10) {
		must(t, g.mapAnonymous(areaAt+i*pageSize, pageSize, readWrite, true))
	}
	if err := g.mapAnonymous(areaAt-pageSize, pageSize, readWrite, true); !errors.Is(err, unix.ENOMEM) {
		t.Errorf("one view too many: %v, want ENOMEM", err)
	}
	g.Release()
	if gaps := m.views.gaps; m.views.room != 10 || len(gaps) != 1 || gaps[0].size != windowSize {
		t.Errorf("there is room for %d views, in %v", m.views.room, gaps)
	}
}

func TestProcessesShareOneViewOfAProgram(t *testing.T) {
	m := newMachine(t)
	program, err := os.Open("/proc/self/exe")
	must(t, err)
	defer program.Close()
	room := m.views.room
	for i := range uint64(10) {
		g := newGuest(t, m)
		must(t, g.Map(g.thread, platform.Mapping{Range: around(areaAt, pageSize), Prot: readWrite, FD: platform.HostFD(program.Fd()), Offset: i * pageSize}))
		g.touch(1, 0, platform.TrapSyscall)
	}
	if used := room - m.views.room; used != 1 {
		t.Errorf("there are %d views", used)
	}
}

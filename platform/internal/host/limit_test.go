package host

import (
	"bytes"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// An ownThread stands this process in for a stub.
type ownThread struct{ platform.Thread }

func (ownThread) HostCall(c Call) (uint64, error) {
	result, _, errno := unix.Syscall(uintptr(c.Number), uintptr(c.Args[0]), uintptr(c.Args[1]), uintptr(c.Args[2]))
	if errno != 0 {
		return 0, errno
	}
	return uint64(result), nil
}

func ownMemory(limit *Limit) *Memory {
	m := &Memory{}
	m.Attach(PID(os.Getpid()), platform.Layout{Max: userSpaceEnd}, limit)
	return m
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUnderALimitAbsentPagesAreToBePopulated(t *testing.T) {
	const page, count = platform.PageSize, 200
	area, err := unix.Mmap(-1, 0, count*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	must(t, err)
	defer func() { _ = unix.Munmap(area) }()
	_ = unix.Madvise(area, unix.MADV_NOHUGEPAGE)
	base, limit := platform.Addr(addressOf(&area[0])), &Limit{}
	m := ownMemory(limit)
	pages := func(from, to platform.Addr) platform.Range {
		return platform.Range{Start: base + from*page, End: base + to*page}
	}
	check := func(what string, r, want platform.Range) {
		t.Helper()
		if got := m.ToPopulate(r); got != want {
			t.Errorf("%s: got %x, want %x", what, got, want)
		}
	}

	if errno := PID(0).locate([]platform.Addr{base}, make([]int32, 1)); errno == unix.ENOSYS {
		t.Skip("the host's kernel has no move_pages")
	}
	check("with no limit", pages(0, 100), platform.Range{})
	must(t, limit.ExpectLimit())
	check("untouched", pages(0, 100), pages(0, 100))
	must(t, m.Populate(ownThread{}, pages(0, 100), true))
	check("in memory", pages(0, 100), platform.Range{})
	check("partly in memory", pages(0, 150), pages(100, 150))
	must(t, m.Discard(ownThread{}, pages(70, 71)))
	check("after a discard", pages(0, 100), pages(70, 100))
	check("in the stub's arena", platform.Range{Start: userSpaceEnd - page, End: userSpaceEnd + page}, platform.Range{})
}

func TestTheCushionIsGoneUntilEveryLostSpaceIsFreed(t *testing.T) {
	limit := &Limit{}
	must(t, limit.ExpectLimit())
	wantCushion := func(when string, losses int64, want int) {
		t.Helper()
		for limit.losses.Load() != losses {
			runtime.Gosched()
		}
		limit.filling.Lock()
		defer limit.filling.Unlock()
		if got := bytes.Count(limit.cushion.Load()[:], []byte{1}) * platform.PageSize; got != want {
			t.Errorf("%s, the cushion has %d bytes, want %d", when, got, want)
		}
	}
	first, second := ownMemory(limit), ownMemory(limit)
	wantCushion("at first", 0, cushionSize)
	first.Lose()
	first.Lose()
	second.Lose()
	wantCushion("after two losses", 2, 0)
	first.Freed()
	wantCushion("with one freed", 1, 0)
	second.Freed()
	wantCushion("with both freed", 0, cushionSize)
}

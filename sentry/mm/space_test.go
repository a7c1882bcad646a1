package mm

import (
	"math"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A willingHost carries out every order, or refuses each with one error.
type willingHost struct {
	platform.AddressSpace
	refusal error
}

func (h *willingHost) Map(platform.Thread, platform.Mapping) error         { return h.refusal }
func (h *willingHost) Unmap(platform.Thread, Range) error                  { return h.refusal }
func (h *willingHost) Protect(platform.Thread, Range, platform.Prot) error { return h.refusal }
func (h *willingHost) Remap(platform.Thread, Range, Range) error           { return h.refusal }
func (h *willingHost) Read(_ Addr, dst []byte) (int, error)                { return len(dst), h.refusal }

func newTestSpace() (*AddressSpace, *willingHost, Caller) {
	host, layout := &willingHost{}, platform.Layout{Min: 1 << 16, Max: 1 << 46}
	as := &AddressSpace{host: host, layout: layout, tree: newTree(Range{Start: layout.Min, End: layout.Max}, new(Budget))}
	const none = math.MaxUint64
	return as, host, Caller{Killed: new(atomic.Bool), MaxTotal: none, MaxData: none, MaxStack: none, MaxLocked: none}
}

func TestEveryWayToAddAMappingStopsAtTheLimit(t *testing.T) {
	const page = platform.PageSize
	as, _, c := newTestSpace()
	var last Addr
	var err error
	for i := range MaxMappings {
		if last, err = as.Map(c, Request{Length: 3 * page, Prot: platform.Prot(i % 2)}); err != nil {
			t.Fatalf("mapping %d: %v", i, err)
		}
	}
	_, mapErr := as.Map(c, Request{Length: page, Prot: ProtAll})
	_, remapErr := as.Remap(c, Move{From: last + page, OldLength: page, NewLength: 4 * page, MayMove: true})
	for name, err := range map[string]error{
		"mmap":     mapErr,
		"mremap":   remapErr,
		"munmap":   as.Unmap(Caller{}, last+page, page),
		"mprotect": as.Protect(c, last+page, page, ProtAll, false),
		"madvise":  as.Advise(c, nil, last+page, page, unix.MADV_DONTFORK),
		"mlock":    as.Lock(c, last+page, page, LockOnFault),
	} {
		if err != unix.ENOMEM {
			t.Errorf("%s at the limit: %v, want ENOMEM", name, err)
		}
	}
	if err := as.Unmap(Caller{}, last, 3*page); err != nil || len(as.Mappings()) != MaxMappings-1 {
		t.Errorf("unmapping one whole: %v, and %d remain", err, len(as.Mappings()))
	}
}

func (h *willingHost) Release() {}

func (h *willingHost) Fork(platform.Thread) (platform.AddressSpace, platform.Thread, error) {
	return h, nil, h.refusal
}

func TestForksShareTheSandboxsMappings(t *testing.T) {
	const each = 1 << 15
	as, _, c := newTestSpace()
	for i := range each {
		if _, err := as.Map(c, Request{Length: platform.PageSize, Prot: platform.Prot(i % 2)}); err != nil {
			t.Fatal(err)
		}
	}
	var last *AddressSpace
	for i := 1; i < maxSandboxMappings/each; i++ {
		var err error
		if last, _, err = as.Fork(nil); err != nil {
			t.Fatalf("fork %d: %v", i, err)
		}
	}
	_, _, forkErr := as.Fork(nil)
	_, mapErr := as.Map(c, Request{Length: platform.PageSize, Prot: ProtAll})
	if forkErr != unix.ENOMEM || mapErr != unix.ENOMEM {
		t.Errorf("at the limit: fork gives %v and mmap %v, want ENOMEM", forkErr, mapErr)
	}
	if last.Release(); as.tree.budget.room() != each {
		t.Errorf("an exit made room for %d, want %d", as.tree.budget.room(), each)
	}
}

func TestWhatThePlatformRefusesIsNotRecorded(t *testing.T) {
	const page = platform.PageSize
	as, host, c := newTestSpace()
	addr, err := as.Map(c, Request{Length: 2 * page})
	if err != nil {
		t.Fatal(err)
	}
	before := as.Mappings()[0]
	host.refusal = unix.EPERM
	_, mapErr := as.Map(c, Request{Addr: addr, Length: page, Prot: ProtAll, Placement: Replacing})
	_, remapErr := as.Remap(c, Move{From: addr, OldLength: page, NewLength: 4 * page, MayMove: true})
	for i, err := range []error{mapErr, remapErr, as.Unmap(Caller{}, addr, page), as.Protect(c, addr, page, ProtAll, false)} {
		if err != unix.EPERM {
			t.Errorf("change %d: %v, want the platform's error", i, err)
		}
	}
	if after := as.Mappings(); len(after) != 1 || after[0] != before {
		t.Errorf("the mappings became %v", after)
	}
}

func TestAKillEndsThePopulationOfAHugeRange(t *testing.T) {
	const size = 1 << 45
	as, _, c := newTestSpace()
	addr, err := as.Map(c, Request{Length: size, Prot: platform.ProtRead})
	if err != nil {
		t.Fatal(err)
	}
	c.Killed.Store(true)
	if err := as.Advise(c, nil, addr, size, unix.MADV_POPULATE_READ); err != unix.EINTR {
		t.Errorf("got %v, want EINTR", err)
	}
}

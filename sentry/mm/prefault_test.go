package mm

import (
	"slices"
	"testing"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A limitedHost has a page once it has been told to populate it.
type limitedHost struct {
	willingHost
	populated []Range
}

func (h *limitedHost) ToPopulate(r Range) Range {
	for r.Start < r.End && slices.ContainsFunc(h.populated, func(there Range) bool { return there.Contains(r.Start) }) {
		r.Start += platform.PageSize
	}
	return r
}

func (h *limitedHost) Populate(_ platform.Thread, r Range, _ bool) error {
	h.populated = append(h.populated, r)
	return nil
}

func TestPrefaultRunsAheadOnlyOfAStreak(t *testing.T) {
	const page, size, piece = platform.PageSize, 8 << 20, 5000
	for name, c := range map[string]struct {
		stride    Addr
		shared    bool
		mostTrips int
		mostAhead Addr
	}{
		"in order":         {stride: piece, mostTrips: 50, mostAhead: maxAhead},
		"scattered":        {stride: 4 * page, mostTrips: size / page},
		"in a shared file": {stride: piece, shared: true, mostTrips: size / page},
	} {
		as, _, caller := newTestSpace()
		host := &limitedHost{}
		as.host = host
		base, err := as.Map(caller, Request{Length: size, Prot: platform.ProtRead | platform.ProtWrite})
		if err != nil {
			t.Fatal(err)
		}
		if m, _ := as.MappingAt(base); c.shared {
			m.object = new(vfs.InodeState)
			as.tree.items.ReplaceOrInsert(m)
		}
		var streak Streak
		for at := base; at+piece <= base+size; at += c.stride {
			as.Prefault(nil, &streak, at, piece)
			end, reached := (at + piece).RoundUp(), host.populated[len(host.populated)-1].End
			if left := host.ToPopulate(Range{Start: at.RoundDown(), End: end}); left.Len() > 0 {
				t.Fatalf("%s: %x was left to the copy", name, left)
			}
			if reached > min(end+min(c.mostAhead, (end-base)/4), base+size) {
				t.Fatalf("%s: a write up to offset %#x populated up to %#x", name, end-base, reached-base)
			}
		}
		if trips := len(host.populated); trips > c.mostTrips {
			t.Errorf("%s: %d trips to the thread, want at most %d", name, trips, c.mostTrips)
		}
	}
}

// The copier may hold the lock of a file that the change is closing, as io_getevents does.
func TestACopyDoesNotWaitForAChange(t *testing.T) {
	as, _, caller := newTestSpace()
	host := &limitedHost{}
	as.host = host
	base, err := as.Map(caller, Request{Length: platform.PageSize, Prot: ProtAll})
	if err != nil {
		t.Fatal(err)
	}
	page := Range{Start: base, End: base + platform.PageSize}
	as.mu.Lock()
	as.Prefault(nil, &Streak{}, base, 1)
	if !slices.Equal(host.populated, []Range{page}) || as.IsPlainData(page) {
		t.Errorf("during a change, populated %x; want %x, and no promise that it is plain data", host.populated, page)
	}
	if as.mu.Unlock(); !as.IsPlainData(page) {
		t.Error("after the change, the page is not plain data")
	}
}

package mm

import "github.com/redoubt-sandbox/redoubt/platform"

// A Streak is the pages that a thread's syscalls have lately filled in order.
type Streak struct{ filled Range }

const (
	// maxAhead makes the trip to the thread cost less than the faults.
	maxAhead = 512 << 10

	// maxSkip allows for pages that the guest has touched itself, such as malloc's headers.
	maxSkip = 4 * platform.PageSize
)

// Prefault comes before a write of length bytes by the thread's own syscall. If the platform
// asks for it, the thread faults in the pages. In plain data it runs ahead of a streak, by
// a quarter of what that has covered.
func (as *AddressSpace) Prefault(on platform.Thread, streak *Streak, addr Addr, length int) {
	host, ok := as.host.(platform.Prefaulter)
	if !ok || length == 0 {
		return
	}
	r := host.ToPopulate(Range{Start: addr.RoundDown(), End: (addr + Addr(length)).RoundUp()})
	if r.Len() == 0 {
		return
	}
	if gap := (Range{Start: streak.filled.End, End: r.Start}); gap.End < gap.Start || gap.Len() > maxSkip || host.ToPopulate(gap).Len() > 0 {
		streak.filled = Range{Start: r.Start, End: r.Start}
	}
	if m, ok := as.glanceAt(r.End - 1); ok && m.object == nil {
		r.End = min(r.End+Addr(min(streak.filled.Len()/4, maxAhead)).RoundDown(), m.End)
	}
	streak.filled.End = r.End
	_ = as.host.Populate(on, r, true) // The write meets any fault again, and says where.
}

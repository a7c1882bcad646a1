package host

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A Tally implements platform.Accountant from what waitid says of each dead stub.
type Tally struct {
	mu       sync.Mutex
	sum      platform.Paging
	complete bool
	ledger   platform.Ledger
}

// count adds a stub. last says that its address space has no other.
func (t *Tally) count(used *unix.Rusage, last bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sum.Add(platform.Paging{
		PeakResident: uint64(used.Maxrss) << 10, MinorFaults: uint64(used.Minflt), MajorFaults: uint64(used.Majflt), Preemptions: uint64(used.Nivcsw),
	})
	t.complete = t.complete || last
	t.report()
}

// ReportTo implements platform.Accountant.
func (t *Tally) ReportTo(ledger platform.Ledger) {
	ledger.Expect()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ledger = ledger
	t.report()
}

func (t *Tally) report() {
	if t.complete && t.ledger != nil {
		t.ledger.Enter(t.sum)
		t.ledger = nil
	}
}

package kernel

import (
	"sync"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// Usage is what getrusage reports.
type Usage struct {
	CPU platform.CPUTime
	platform.Paging
	Sleeps uint64
}

// A ledger is the Usage of a process apart from its time. The host says what a
// program has used only once it has freed its memory, and an ordinary exit does
// not wait for that. So an entry may still be due when the process is reaped, and then
// goes on to the ledgers of those who waited. A caller who wants the figures waits.
type ledger struct {
	sleeps atomic.Uint64 // of the threads that have exited

	mu            *sync.Mutex // Kernel.ledgers
	own, children Usage
	due           int
	heir          *ledger
	readers       []platform.Runner
}

func (u *Usage) add(other Usage) {
	u.Add(other.Paging)
	u.Sleeps += other.Sleeps
}

// Expect implements platform.Ledger.
func (l *ledger) Expect() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.due++
}

// Enter implements platform.Ledger.
func (l *ledger) Enter(paging platform.Paging) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for each := l; each != nil; each = each.heir {
		if each == l {
			each.own.Add(paging)
		} else {
			each.children.Add(paging)
		}
		each.due--
		for _, reader := range each.readers {
			reader.Wake()
		}
		each.readers = nil
	}
}

// bequeath is for a process that its parent has waited for.
func (l *ledger) bequeath(heir *ledger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	heir.children.add(l.own)
	heir.children.add(l.children)
	heir.children.Sleeps += l.sleeps.Load()
	heir.due, l.heir = heir.due+l.due, heir
}

// read returns the entries so far. If more are due, the next one wakes reader.
func (l *ledger) read(reader platform.Runner) (own, children Usage, complete bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.due > 0 {
		l.readers = append(l.readers, reader)
	}
	return l.own, l.children, l.due == 0
}

// settled returns the entries once none is due.
func (t *Task) settled(l *ledger) (own, children Usage) {
	t.sleepUntil(func() (complete bool) {
		own, children, complete = l.read(t.runner)
		return complete
	})
	return own, children
}

// ownUsage is what p has used itself, apart from time.
func (t *Task) ownUsage(p *Process) (own, children Usage) {
	own, children = t.settled(&p.ledger)
	p.mu.Lock()
	own.Sleeps = p.ledger.sleeps.Load()
	for _, each := range p.tasks {
		own.Sleeps += each.sleeps.Load()
	}
	p.mu.Unlock()
	if live := p.anyTask(); live != nil {
		if memory := live.HoldMemory(); memory != nil {
			own.PeakResident = max(own.PeakResident, memory.PeakResident())
			memory.Release()
		}
	}
	return own, children
}

// ProcessUsage is RUSAGE_SELF.
func (t *Task) ProcessUsage() Usage {
	used, _ := t.ownUsage(t.process)
	used.CPU = t.process.CPUTime()
	return used
}

// ThreadUsage is RUSAGE_THREAD.
func (t *Task) ThreadUsage() Usage {
	return Usage{CPU: t.CPUTime(), Sleeps: t.sleeps.Load(), Paging: platform.Paging{PeakResident: t.memory.PeakResident()}}
}

// ChildrenUsage is RUSAGE_CHILDREN.
func (t *Task) ChildrenUsage() Usage {
	_, used := t.settled(&t.process.ledger)
	used.CPU = t.process.ChildrenCPUTime()
	return used
}

// UsageIn is what the subject of a report, and its reaped descendants, have used.
func (t *Task) UsageIn(report ChildReport) Usage {
	used, children := t.ownUsage(report.of)
	used.add(children)
	used.CPU = report.CPU
	return used
}

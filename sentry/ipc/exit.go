package ipc

import "github.com/redoubt-sandbox/redoubt/sentry/kernel"

// An exitList is what some tasks, which share it by CLONE_SYSVSEM, leave to be
// done in a namespace when the last of them goes.
type exitList struct {
	ns      *Namespace
	sets    map[*semaphoreSet]struct{} // those that have adjustments for it
	created map[*segment]struct{}
}

// exitListOf needs the lock. A task gives up its list when it changes namespace.
func (ns *Namespace) exitListOf(t *kernel.Task) *exitList {
	return t.UndoList(func() kernel.UndoList {
		return &exitList{ns, map[*semaphoreSet]struct{}{}, map[*segment]struct{}{}}
	}).(*exitList)
}

func adjustmentsCost(s *semaphoreSet) int { return messageCost + 2*len(s.semaphores) }

func (l *exitList) adjustmentsFor(s *semaphoreSet) ([]int16, error) {
	if s.adjustments[l] == nil {
		if err := l.ns.pool.take(adjustmentsCost(s)); err != nil {
			return nil, err
		}
		s.adjustments[l], l.sets[s] = make([]int16, len(s.semaphores)), struct{}{}
	}
	return s.adjustments[l], nil
}

func (l *exitList) forget(s *semaphoreSet) {
	delete(s.adjustments, l)
	delete(l.sets, s)
	l.ns.pool.give(adjustmentsCost(s))
}

// Undo implements kernel.UndoList. As on Linux, it never waits, and stops at the
// limits of a value.
func (l *exitList) Undo(last *kernel.Task) {
	l.ns.mu.Lock()
	defer l.ns.mu.Unlock()
	for s := range l.sets {
		for i, owed := range s.adjustments[l] {
			if owed != 0 {
				s.semaphores[i] = semaphore{min(max(s.semaphores[i].value+int32(owed), 0), maxValue), last.Process().ID()}
			}
		}
		l.forget(s)
		s.operated = now()
		s.advance()
	}
	for s := range l.created {
		s.orphaned = true
		l.ns.destroyIfUnused(s)
	}
}

package ipc

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const (
	maxValue      = 1<<15 - 1
	semaphoreCost = 16
	flagUndo      = 0x1000 // SEM_UNDO
)

// SetStatus is struct semid64_ds.
type SetStatus struct {
	Permissions
	Operated int64
	_        int64
	Changed  int64
	_        int64
	Size     uint64
	_        [2]uint64
}

// A Step is struct sembuf.
type Step struct {
	Index  uint16
	Change int16
	Flags  int16
}

type semaphore struct {
	value int32
	last  *kernel.ID
}

type semaphoreSet struct {
	object
	semaphores []semaphore
	operated   int64
	waiting    line[*operation]

	// adjustments is what each list will add to the values at its end.
	adjustments map[*exitList][]int16
}

func (s *semaphoreSet) status(t *kernel.Task) SetStatus {
	return SetStatus{Permissions: s.seenBy(t), Operated: s.operated, Changed: s.changed, Size: uint64(len(s.semaphores))}
}

func (s *semaphoreSet) cost() int { return objectCost + len(s.semaphores)*semaphoreCost }

// advance goes on until nothing changes, since one operation can allow an older one.
func (s *semaphoreSet) advance() {
	for progress := true; progress; {
		progress = s.waiting.advance()
	}
}

// GetSet is semget.
func (ns *Namespace) GetSet(t *kernel.Task, key Key, size int, flags Flags) (ID, error) {
	if size < 0 || uint64(size) > ns.Limits()[SetSize] {
		return 0, unix.EINVAL
	}
	fits := func(s *semaphoreSet) bool { return size <= len(s.semaphores) }
	return ns.sets.get(ns, t, key, flags, fits, func() (*semaphoreSet, error) {
		switch {
		case size == 0:
			return nil, unix.EINVAL
		case uint64(ns.semaphores+size) > ns.limits[Semaphores], uint64(len(ns.sets.byIndex)) >= ns.limits[Sets]:
			return nil, unix.ENOSPC
		}
		if err := ns.pool.take(objectCost + size*semaphoreCost); err != nil {
			return nil, err
		}
		ns.semaphores += size
		return &semaphoreSet{semaphores: make([]semaphore, size), adjustments: map[*exitList][]int16{}}, nil
	})
}

// An operation is the steps of one semop, which happen all at once or not at all.
type operation struct {
	set         *semaphoreSet
	steps       []Step
	by          *kernel.ID
	adjustments []int16
	stuck       Step // the one that must wait
}

func (o *operation) try() error {
	for i, step := range o.steps {
		if err := o.check(step); err != nil {
			for _, done := range o.steps[:i] {
				o.apply(done, -1)
			}
			return err
		}
		o.apply(step, +1)
	}
	for _, step := range o.steps {
		o.set.semaphores[step.Index].last = o.by
	}
	o.set.operated = now()
	return nil
}

func (o *operation) check(step Step) error {
	next := o.set.semaphores[step.Index].value + int32(step.Change)
	switch {
	case next < 0, step.Change == 0 && next != 0:
		if step.Flags&unix.IPC_NOWAIT != 0 {
			return unix.EAGAIN
		}
		o.stuck = step
		return errWait
	case next > maxValue:
		return unix.ERANGE
	case step.Flags&flagUndo != 0:
		if owed := int32(o.adjustments[step.Index]) - int32(step.Change); owed != int32(int16(owed)) {
			return unix.ERANGE
		}
	}
	return nil
}

func (o *operation) apply(step Step, sign int16) {
	o.set.semaphores[step.Index].value += int32(sign) * int32(step.Change)
	if step.Flags&flagUndo != 0 {
		o.adjustments[step.Index] -= sign * step.Change
	}
}

// Operate is semtimedop. Like Linux's, it is never restarted.
func (ns *Namespace) Operate(t *kernel.Task, id ID, steps []Step, deadline time.Time) error {
	return ns.sets.use(ns, t, id, 0, func(s *semaphoreSet) (err error) {
		o, access := &operation{set: s, steps: steps, by: t.Process().ID()}, vfs.Mode(mayRead)
		for _, step := range steps {
			if int(step.Index) >= len(s.semaphores) {
				return unix.EFBIG
			}
			if step.Change != 0 {
				access = mayWrite
			}
		}
		if err := ns.checkAccess(t, &s.object, access); err != nil {
			return err
		}
		if slices.ContainsFunc(steps, func(step Step) bool { return step.Flags&flagUndo != 0 }) {
			if o.adjustments, err = ns.exitListOf(t).adjustmentsFor(s); err != nil {
				return err
			}
		}
		if err = o.try(); err == nil {
			s.advance()
		} else if err == errWait {
			err = s.waiting.wait(ns, t, o, deadline)
		}
		switch err {
		case unix.ETIMEDOUT:
			return unix.EAGAIN
		case vfs.ErrRestartSys:
			return unix.EINTR
		}
		return err
	})
}

// A Reading is what semctl can tell of one semaphore.
type Reading struct {
	Value             int
	Last              kernel.PID
	ForZero, ForRaise int // how many wait
}

// Read looks at one semaphore.
func (ns *Namespace) Read(t *kernel.Task, id ID, index int) (r Reading, err error) {
	err = ns.sets.use(ns, t, id, mayRead, func(s *semaphoreSet) error {
		if index < 0 || index >= len(s.semaphores) {
			return unix.EINVAL
		}
		r.Value, r.Last = int(s.semaphores[index].value), t.PIDOf(s.semaphores[index].last)
		for _, sleeper := range s.waiting.sleepers {
			if step := sleeper.attempt.stuck; int(step.Index) == index && step.Change == 0 {
				r.ForZero++
			} else if int(step.Index) == index {
				r.ForRaise++
			}
		}
		return nil
	})
	return r, err
}

// Values is GETALL.
func (ns *Namespace) Values(t *kernel.Task, id ID) (values []uint16, err error) {
	err = ns.sets.use(ns, t, id, mayRead, func(s *semaphoreSet) error {
		for _, semaphore := range s.semaphores {
			values = append(values, uint16(semaphore.value))
		}
		return nil
	})
	return values, err
}

// SetValues is SETALL. load returns as many values as it is asked for.
func (ns *Namespace) SetValues(t *kernel.Task, id ID, load func(n int) ([]uint16, error)) error {
	var size int
	err := ns.sets.use(ns, t, id, mayWrite, func(s *semaphoreSet) error {
		size = len(s.semaphores)
		return nil
	})
	if err != nil {
		return err
	}
	values, err := load(size)
	if err != nil {
		return err
	}
	return ns.assign(t, id, 0, values)
}

// SetValue is SETVAL.
func (ns *Namespace) SetValue(t *kernel.Task, id ID, index int, value int32) error {
	if value < 0 || value > maxValue {
		return unix.ERANGE
	}
	return ns.assign(t, id, index, []uint16{uint16(value)})
}

func (ns *Namespace) assign(t *kernel.Task, id ID, first int, values []uint16) error {
	if slices.Max(values) > maxValue {
		return unix.ERANGE
	}
	return ns.sets.use(ns, t, id, 0, func(s *semaphoreSet) error {
		if first < 0 || first+len(values) > len(s.semaphores) {
			return unix.EINVAL
		}
		if err := ns.checkAccess(t, &s.object, mayWrite); err != nil {
			return err
		}
		for i, value := range values {
			s.semaphores[first+i] = semaphore{int32(value), t.Process().ID()}
		}
		for _, owed := range s.adjustments {
			clear(owed[first:][:len(values)])
		}
		s.changed = now()
		s.advance()
		return nil
	})
}

// StatSet returns a set's status.
func (ns *Namespace) StatSet(t *kernel.Task, id ID, how Lookup) (Entry[SetStatus], error) {
	return stat(ns, t, &ns.sets, id, how)
}

// ListSets returns the status of every set.
func (ns *Namespace) ListSets(t *kernel.Task) []Entry[SetStatus] { return list(ns, t, &ns.sets) }

// ChangeSet is IPC_SET.
func (ns *Namespace) ChangeSet(t *kernel.Task, id ID, to SetStatus) error {
	return ns.sets.control(ns, t, id, func(s *semaphoreSet) error { return s.set(t, to.Permissions) })
}

// RemoveSet is IPC_RMID.
func (ns *Namespace) RemoveSet(t *kernel.Task, id ID) error {
	return ns.sets.control(ns, t, id, func(s *semaphoreSet) error {
		ns.removeSet(s)
		return nil
	})
}

func (ns *Namespace) removeSet(s *semaphoreSet) {
	s.waiting.dismiss(unix.EIDRM)
	for l := range s.adjustments {
		l.forget(s)
	}
	ns.sets.remove(s)
	ns.semaphores -= len(s.semaphores)
	ns.pool.give(s.cost())
}

// SetInfo is struct seminfo.
type SetInfo struct {
	Map, Sets, Semaphores, Undos, SetSize, Operations, UndoEntries, UndoSize, MaxValue, MaxAdjustment int32
}

// DescribeSets is IPC_INFO, or with usage SEM_INFO. It also returns the last index in use.
func (ns *Namespace) DescribeSets(usage bool) (SetInfo, int) {
	const undoSize = 20
	ns.mu.Lock()
	defer ns.mu.Unlock()
	l, usual := ns.limits, defaultLimits()
	info := SetInfo{
		Map: int32(usual[Semaphores]), Undos: int32(usual[Semaphores]), UndoEntries: int32(usual[Operations]),
		Sets: int32(l[Sets]), Semaphores: int32(l[Semaphores]), SetSize: int32(l[SetSize]), Operations: int32(l[Operations]),
		UndoSize: undoSize, MaxValue: maxValue, MaxAdjustment: maxValue,
	}
	if usage {
		info.UndoSize, info.MaxAdjustment = int32(len(ns.sets.byIndex)), int32(ns.semaphores)
	}
	return info, ns.sets.lastIndex()
}

package futex

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// The parts of the word of a PI or robust lock.
const (
	hasWaiters uint32 = 1 << 31
	ownerDied  uint32 = 1 << 30
	ownerMask  uint32 = ownerDied - 1
)

// Owners finds a task's Owner by its ID, or returns nil.
type Owners func(tid TID) *Owner

// A PILock is an attempt to take a priority-inheritance lock. The lock is
// handed over in order of arrival. No priority is inherited, because the host
// schedules all guest threads alike.
type PILock struct {
	Word     Word
	Self     *Owner
	Owners   Owners
	Deadline time.Time
	Try      bool // fail with EAGAIN rather than wait
}

// LockPI takes the lock.
func (tb *Table) LockPI(t Task, l PILock) error {
	id, err := l.Word.id(t)
	if err != nil {
		return err
	}
	tb.lockers.Add(1)
	defer tb.lockers.Add(-1)
	w := &waiter{task: t, id: id, self: l.Self}
	for w.owner != w.self {
		err := tb.takeOrQueue(w, l)
		if err == nil {
			err = w.sleep(l.Deadline)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// takeOrQueue makes w the lock's owner, or queues it behind the owner. If w
// already names an owner, that one exited while w was waiting.
func (tb *Table) takeOrQueue(w *waiter, l PILock) error {
	p := tb.lockOne(w.id)
	defer p.settle()
	b := p.bucket1
	var others uint32
	for other := range b.waitersOn(w.id) {
		if other.self == nil {
			return unix.EINVAL
		}
		others = hasWaiters
	}
	dead, self := w.owner, uint32(w.self.tid)
	_, err := p.update(w.task, l.Word, func(old uint32) (uint32, error) {
		holder := TID(old & ownerMask)
		switch {
		case holder == w.self.tid:
			return 0, unix.EDEADLK
		case holder == 0:
			w.owner = w.self
			return self | old&ownerDied | others, nil
		case dead != nil && holder == dead.tid:
			w.owner = w.self
			return self | ownerDied | others, nil
		}
		if w.owner = l.Owners(holder); w.owner == nil || w.owner.exited.Load() {
			return 0, unix.ESRCH
		}
		return old | hasWaiters, nil
	})
	switch {
	case err != nil || w.owner == w.self:
		return err
	case l.Try:
		return unix.EAGAIN
	}
	b.push(w)
	return nil
}

// UnlockPI hands the lock to its first waiter, or frees it.
func (tb *Table) UnlockPI(t Task, word Word, self *Owner) error {
	id, err := word.id(t)
	if err != nil {
		return err
	}
	p := tb.lockOne(id)
	defer p.settle()
	b := p.bucket1
	var heir *waiter
	for heir = range b.waitersOn(id) {
		break
	}
	_, err = p.update(t, word, func(old uint32) (uint32, error) {
		switch {
		case TID(old&ownerMask) != self.tid:
			return 0, unix.EPERM
		case heir == nil:
			return 0, nil
		case heir.self == nil:
			return 0, unix.EINVAL
		}
		return uint32(heir.self.tid) | hasWaiters, nil
	})
	if err != nil || heir == nil {
		return err
	}
	for w := range b.waitersOn(id) {
		w.owner = heir.self
	}
	b.release(heir)
	return nil
}

// abandonPI wakes those who wait for the locks of an owner that has exited.
// The first of them to run takes each lock. Those on a claimed word are left to settle.
func (tb *Table) abandonPI(o *Owner) {
	if tb.lockers.Load() == 0 {
		return
	}
	for i := range tb.buckets {
		b := &tb.buckets[i]
		b.mu.Lock()
		for w := b.first; w != nil; {
			next := w.next
			if w.owner == o && b.claimOn(w.id) < 0 {
				b.release(w)
			}
			w = next
		}
		b.mu.Unlock()
	}
}

// WaitRequeuePI waits on word, as Wait does, for a RequeuePI, then takes l.
func (tb *Table) WaitRequeuePI(t Task, word Word, value uint32, l PILock) error {
	lockID, err := l.Word.id(t)
	if err != nil {
		return err
	}
	if word == l.Word {
		return unix.EINVAL
	}
	if err := tb.wait(&waiter{task: t, thenLock: &lockID}, word, value, l.Deadline); err != nil {
		return err
	}
	// Once requeued, a restart would wait on the first word again.
	if err := tb.LockPI(t, l); err != vfs.ErrRestartSys {
		return err
	}
	return unix.EAGAIN
}

// RequeuePI sends tasks in WaitRequeuePI on to their lock, which is r.To.
func (tb *Table) RequeuePI(t Task, r Requeue) (int, error) {
	if r.Wake != 1 || r.Move < 0 {
		return 0, unix.EINVAL
	}
	p, err := tb.lockPair(t, r.From, r.To)
	if err != nil {
		return 0, err
	}
	defer p.unlock()
	if p.id1 == p.id2 {
		return 0, unix.EINVAL
	}
	if err := r.From.expect(t, r.Value); err != nil {
		return 0, err
	}
	return p.bucket1.sendToLock(p.id1, p.id2, r.Wake+r.Move)
}

func (b *bucket) sendToLock(from, lock mm.WordID, limit int) (count int, err error) {
	for w := range b.waitersOn(from) {
		if w.thenLock == nil || *w.thenLock != lock {
			return 0, unix.EINVAL
		}
		b.release(w)
		if count++; count == limit {
			break
		}
	}
	return count, nil
}

// Package futex is the queues behind the futex syscall. It is not an API.
//
// A waiter checks the guest's word and joins its queue under one lock, which a
// waker takes too, so no wake-up is lost. Two buckets are locked in order of
// index. No bucket is locked while a guest's word is changed: see claim.go.
package futex

import (
	"hash/maphash"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// A Task is the guest thread that makes a call. Block and Wake are as for a
// vfs.Caller.
type Task interface {
	Memory() *mm.AddressSpace
	Thread() platform.Thread
	Block(deadline time.Time) error
	Wake()
}

// A Word is a futex as a task names it.
type Word struct {
	Addr guest.Addr

	// Private says that only this address space uses it.
	Private bool
}

func (w Word) id(t Task) (mm.WordID, error) {
	switch {
	case w.Addr%4 != 0:
		return mm.WordID{}, unix.EINVAL
	case w.Addr >= platform.MaxSegmentBase:
		return mm.WordID{}, unix.EFAULT
	case w.Private:
		return t.Memory().PrivateWord(w.Addr), nil
	}
	return t.Memory().SharedWord(w.Addr)
}

func (w Word) load(t Task) (uint32, error) { return guest.Ptr[uint32](w.Addr).Load(t.Memory()) }

// expect returns EAGAIN unless the word holds value.
func (w Word) expect(t Task, value uint32) error {
	found, err := w.load(t)
	if err == nil && found != value {
		return unix.EAGAIN
	}
	return err
}

// update atomically replaces the word with what change makes of it, and
// returns the old value. An error from change leaves the word alone.
func (w Word) update(t Task, change func(old uint32) (uint32, error)) (uint32, error) {
	// Another thread can make the swap fail for ever, a hostile stub can make each
	// one slow, and the caller has claimed a word that other processes may need.
	const maxAttempts, maxTime = 1000, time.Second
	start := time.Now()
	old, err := w.load(t)
	for attempt := 0; err == nil; attempt++ {
		var next, found uint32
		if next, err = change(old); err != nil {
			break
		}
		if attempt == maxAttempts || attempt > 1 && time.Since(start) > maxTime {
			return 0, unix.EAGAIN
		}
		if found, err = t.Memory().CompareAndSwap(t.Thread(), w.Addr, old, next); found == old {
			break
		}
		old = found
	}
	return old, err
}

// A Bitset selects waiters: a wake reaches those that share a bit with it.
type Bitset uint32

// AnyBit matches every waiter.
const AnyBit = ^Bitset(0)

const bucketCount = 256

// A Table holds all the waiters of a sandbox.
type Table struct {
	seed    maphash.Seed
	buckets [bucketCount]bucket

	// lockers counts the tasks in LockPI, so that an exit seldom has to search.
	lockers atomic.Int32
}

// NewTable returns a table with no waiters.
func NewTable() *Table {
	tb := &Table{seed: maphash.MakeSeed()}
	for i := range tb.buckets {
		tb.buckets[i].index = i
	}
	return tb
}

// A bucket is the waiters on some words, oldest first.
type bucket struct {
	index int

	mu          sync.Mutex
	first, last *waiter
	claims      []claim
}

type waiter struct {
	task Task

	// bucket is nil once the waiter has been woken. Its lock guards the rest.
	bucket     atomic.Pointer[bucket]
	prev, next *waiter
	id         mm.WordID
	bitset     Bitset

	// These are set for a task that wants a PI lock. owner becomes self when
	// the lock is handed to it.
	self, owner *Owner

	// thenLock is set for a task in WaitRequeuePI.
	thenLock *mm.WordID
}

func (w *waiter) isPlain() bool { return w.self == nil && w.thenLock == nil }

func (tb *Table) bucketOf(id mm.WordID) *bucket {
	return &tb.buckets[maphash.Comparable(tb.seed, id)%bucketCount]
}

func (b *bucket) push(w *waiter) {
	w.prev, w.next = b.last, nil
	if b.last != nil {
		b.last.next = w
	} else {
		b.first = w
	}
	b.last = w
	w.bucket.Store(b)
}

func (b *bucket) unlink(w *waiter) {
	if w.prev != nil {
		w.prev.next = w.next
	} else {
		b.first = w.next
	}
	if w.next != nil {
		w.next.prev = w.prev
	} else {
		b.last = w.prev
	}
}

// waitersOn iterates over the waiters on one word. The body may unlink the
// current one.
func (b *bucket) waitersOn(id mm.WordID) iter.Seq[*waiter] {
	return func(yield func(*waiter) bool) {
		for w := b.first; w != nil; {
			next := w.next
			if w.id == id && !yield(w) {
				return
			}
			w = next
		}
	}
}

func (b *bucket) release(w *waiter) {
	b.unlink(w)
	w.bucket.Store(nil)
	w.task.Wake()
}

// wake releases up to count waiters, but like Linux at least one.
func (b *bucket) wake(id mm.WordID, bitset Bitset, count int) (woken int, err error) {
	for w := range b.waitersOn(id) {
		if !w.isPlain() {
			return 0, unix.EINVAL
		}
		if w.bitset&bitset != 0 {
			b.release(w)
			if woken++; woken >= count {
				break
			}
		}
	}
	return woken, nil
}

// sleep waits until the queued w is released, or else takes it off its queue.
func (w *waiter) sleep(deadline time.Time) error {
	for w.bucket.Load() != nil {
		if err := w.task.Block(deadline); err != nil && w.withdraw() {
			return err
		}
	}
	return nil
}

// withdraw takes w off its queue. It reports false if a wake came first.
func (w *waiter) withdraw() bool {
	for b := w.bucket.Load(); b != nil; b = w.bucket.Load() {
		b.mu.Lock()
		if w.self != nil {
			b.awaitUnclaimed(w.id) // The word may be about to name it.
		}
		queued := w.bucket.Load() == b
		if queued {
			b.unlink(w)
		}
		b.mu.Unlock()
		if queued {
			return true
		}
	}
	return false
}

// Wait sleeps until a wake, provided that the word holds value. Its other
// errors are those of Task.Block.
func (tb *Table) Wait(t Task, word Word, value uint32, bitset Bitset, deadline time.Time) error {
	if bitset == 0 {
		return unix.EINVAL
	}
	return tb.wait(&waiter{task: t, bitset: bitset}, word, value, deadline)
}

func (tb *Table) wait(w *waiter, word Word, value uint32, deadline time.Time) (err error) {
	if w.id, err = word.id(w.task); err != nil {
		return err
	}
	if err := tb.enqueue(w, word, value); err != nil {
		return err
	}
	return w.sleep(deadline)
}

func (tb *Table) enqueue(w *waiter, word Word, value uint32) error {
	b := tb.bucketOf(w.id)
	b.lockFor(w.id)
	defer b.mu.Unlock()
	err := word.expect(w.task, value)
	if err == nil {
		b.push(w)
	}
	return err
}

// Wake wakes up to count waiters, and returns their number.
func (tb *Table) Wake(t Task, word Word, bitset Bitset, count int) (int, error) {
	if bitset == 0 {
		return 0, unix.EINVAL
	}
	id, err := word.id(t)
	if err != nil {
		return 0, err
	}
	b := tb.bucketOf(id)
	b.lockFor(id)
	woken, err := b.wake(id, bitset, count)
	b.mu.Unlock()
	if woken == 0 && err == nil && id.IsShared() {
		_, err = word.load(t) // it may lie past the end of its file
	}
	return woken, err
}

package futex

import (
	"slices"

	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// A word is changed by the guest's own thread, which can take as long as it likes.
// A bucket has the words of unrelated processes, so it is unlocked meanwhile, and
// a claim holds off only those who want the same word.
type claim struct {
	id   mm.WordID
	over chan struct{} // made by the first who waits
}

// claimOn returns the index of a word's claim, or -1.
func (b *bucket) claimOn(id mm.WordID) int {
	for i := range b.claims {
		if b.claims[i].id == id {
			return i
		}
	}
	return -1
}

func (b *bucket) unclaim(id mm.WordID) {
	i := b.claimOn(id)
	if over := b.claims[i].over; over != nil {
		close(over)
	}
	b.claims = slices.Delete(b.claims, i, i+1)
}

// awaitUnclaimed drops the lock while it waits.
func (b *bucket) awaitUnclaimed(id mm.WordID) {
	for i := b.claimOn(id); i >= 0; i = b.claimOn(id) {
		if b.claims[i].over == nil {
			b.claims[i].over = make(chan struct{})
		}
		over := b.claims[i].over
		b.mu.Unlock()
		<-over
		b.mu.Lock()
	}
}

// lockFor locks the bucket for work on one of its words.
func (b *bucket) lockFor(id mm.WordID) {
	b.mu.Lock()
	b.awaitUnclaimed(id)
}

// A pair is two words, or the same one twice, whose buckets are locked.
type pair struct {
	id1, id2         mm.WordID
	bucket1, bucket2 *bucket
}

func (tb *Table) lockOne(id mm.WordID) pair {
	b := tb.bucketOf(id)
	b.lockFor(id)
	return pair{id, id, b, b}
}

func (tb *Table) lockPair(t Task, first, second Word) (p pair, err error) {
	if p.id1, err = first.id(t); err != nil {
		return p, err
	}
	if p.id2, err = second.id(t); err != nil {
		return p, err
	}
	p.bucket1, p.bucket2 = tb.bucketOf(p.id1), tb.bucketOf(p.id2)
	for p.lock(); p.bucket1.claimOn(p.id1) >= 0 || p.bucket2.claimOn(p.id2) >= 0; p.lock() {
		p.unlock()
		tb.lockOne(p.id1).unlock()
		tb.lockOne(p.id2).unlock()
	}
	return p, nil
}

func (p pair) lock() {
	low, high := p.bucket1, p.bucket2
	if low.index > high.index {
		low, high = high, low
	}
	low.mu.Lock()
	if high != low {
		high.mu.Lock()
	}
}

func (p pair) unlock() {
	p.bucket1.mu.Unlock()
	if p.bucket2 != p.bucket1 {
		p.bucket2.mu.Unlock()
	}
}

// update is Word.update, with both words claimed. Only a plain waiter can leave
// their queues meanwhile. The caller ends with settle.
func (p pair) update(t Task, word Word, change func(old uint32) (uint32, error)) (uint32, error) {
	p.bucket1.claims = append(p.bucket1.claims, claim{id: p.id1})
	p.bucket2.claims = append(p.bucket2.claims, claim{id: p.id2})
	p.unlock()
	defer func() {
		p.lock()
		p.bucket1.unclaim(p.id1)
		p.bucket2.unclaim(p.id2)
	}()
	return word.update(t, change)
}

// settle is unlock, and first wakes those whose lock's owner exited during an update.
func (p pair) settle() {
	p.bucket1.releaseOrphans(p.id1)
	if p.id2 != p.id1 {
		p.bucket2.releaseOrphans(p.id2)
	}
	p.unlock()
}

func (b *bucket) releaseOrphans(id mm.WordID) {
	for w := range b.waitersOn(id) {
		if w.owner != nil && w.owner.exited.Load() {
			b.release(w)
		}
	}
}

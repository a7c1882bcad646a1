package futex

import (
	"time"
)

// An Expectation is a word, and what it must hold for a wait to begin.
type Expectation struct {
	Word
	Value uint32
}

// WaitAny is Wait for several words. It returns the index of one that was woken.
func (tb *Table) WaitAny(t Task, words []Expectation, deadline time.Time) (woken int, err error) {
	waiters := make([]waiter, len(words))
	for i := range waiters {
		w := &waiters[i]
		w.task, w.bitset = t, AnyBit
		if w.id, err = words[i].id(t); err != nil {
			return 0, err
		}
	}
	queued := 0
	for ; queued < len(waiters); queued++ {
		if err = tb.enqueue(&waiters[queued], words[queued].Word, words[queued].Value); err != nil {
			break
		}
	}
	for err == nil && !anyReleased(waiters) {
		err = t.Block(deadline)
	}
	// A wake that has been counted is reported, whatever else went wrong.
	for i := range queued {
		if !waiters[i].withdraw() {
			woken, err = i, nil
		}
	}
	return woken, err
}

func anyReleased(waiters []waiter) bool {
	for i := range waiters {
		if waiters[i].bucket.Load() == nil {
			return true
		}
	}
	return false
}

package tmpfs

import "sync/atomic"

// A quota is a limited amount of something.
type quota struct {
	limit  atomic.Int64
	used   atomic.Int64
	shared *quota // with other filesystems, if not nil

	// Each unit takes unitBytes of bytes, if that is not nil.
	bytes     *budget
	unitBytes int64
}

// take claims n units if they are free.
func (q *quota) take(n int64) bool {
	if q.shared != nil && !q.shared.take(n) {
		return false
	}
	for n > 0 {
		used := q.used.Load()
		if n > q.limit.Load()-used {
			if q.shared != nil {
				q.shared.give(n)
			}
			return false
		}
		if q.used.CompareAndSwap(used, used+n) {
			break
		}
	}
	if !q.bytes.take(n * q.unitBytes) {
		for ; q != nil; q = q.shared {
			q.used.Add(-n)
		}
		return false
	}
	return true
}

// force records the use of n units, which may be negative or beyond the limit.
func (q *quota) force(n int64) {
	q.bytes.add(n * q.unitBytes)
	for ; q != nil; q = q.shared {
		q.used.Add(n)
	}
}

func (q *quota) give(n int64) { q.force(-n) }

func (q *quota) free() int64 { return max(q.limit.Load()-q.used.Load(), 0) }

// A budget counts the bytes of all files of a Store, and of the Stores that are its parts.
type budget struct {
	whole *budget      // nil unless it is a part's
	limit atomic.Int64 // 0 for none
	used  atomic.Int64
}

// take claims n bytes if they are free. A nil budget has no bound.
func (b *budget) take(n int64) bool {
	b.add(n)
	for each := b; each != nil; each = each.whole {
		if limit := each.limit.Load(); n > 0 && limit > 0 && each.used.Load() > limit {
			b.add(-n)
			return false
		}
	}
	return true
}

func (b *budget) add(n int64) {
	for ; b != nil && n != 0; b = b.whole {
		b.used.Add(n)
	}
}

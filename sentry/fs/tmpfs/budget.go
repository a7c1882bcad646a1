package tmpfs

import "sync/atomic"

// A budget counts the bytes of all files of a Store, and of the Stores that are its parts.
type budget struct {
	whole *budget      // nil unless it is a part's
	limit atomic.Int64 // 0 for none
	used  atomic.Int64
}

// Part returns a Store whose files also count against s, and share its descriptors.
func (s *Store) Part() *Store {
	return &Store{descriptors: s.descriptors, hostPages: s.hostPages, reopen: s.reopen, bytes: budget{whole: &s.bytes}}
}

// SetLimit bounds the bytes of all the Store's files together, or for 0 lifts the bound.
// Beyond it each filesystem is full. It frees nothing.
func (s *Store) SetLimit(bytes int64) { s.bytes.limit.Store(bytes) }

// Used is the bytes that the Store's files take.
func (s *Store) Used() int64 { return s.bytes.used.Load() }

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

package pipe

import "sync/atomic"

const (
	// poolSlots is the capacity of all pipes together: 256 MiB.
	poolSlots = 1 << 16
	// defaultSlots is a new pipe's capacity, or minSlots once the pool is spent.
	defaultSlots = 16
	minSlots     = 2
)

// A Pool makes the pipes of one sandbox, and bounds their memory as Linux's
// fs.pipe-user-pages-soft does. Its zero value is ready.
type Pool struct {
	promised atomic.Int64 // slots, to the pipes that are open
}

// grow promises n more slots, if there are that many. n may be negative.
func (pool *Pool) grow(n int) bool {
	if pool.promised.Add(int64(n)) > poolSlots && n > 0 {
		pool.promised.Add(int64(-n))
		return false
	}
	return true
}

func (pool *Pool) newRing() ring {
	if pool.grow(defaultSlots) {
		return ring{capacity: defaultSlots}
	}
	pool.promised.Add(minSlots)
	return ring{capacity: minSlots}
}

func (pool *Pool) newPipe() *pipe { return &pipe{pool: pool} }

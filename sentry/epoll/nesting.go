package epoll

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// maxDepth is the most sets that one chain of sets watching sets may have.
	maxDepth = 5
	// maxWakeups is the most ways by which an event in one set may reach others.
	maxWakeups = 1000
	// maxWatches is the most watches in all sets of a Graph together.
	maxWatches = 1 << 20
)

// A Graph is all the sets that could come to watch each other. It keeps them
// free of cycles, and bounds the work that one event can cause. Its zero value
// is ready.
type Graph struct {
	watches atomic.Int64

	// mu guards the links of every set. Only nested sets take it.
	mu sync.Mutex
}

// links counts the watches between one set and each of some others.
type links map[*Set]int

func (l *links) add(other *Set, delta int) {
	if *l == nil {
		*l = links{}
	}
	if (*l)[other] += delta; (*l)[other] == 0 {
		delete(*l, other)
	}
}

// link records that outer watches inner, if that breaks no limit.
func (g *Graph) link(outer, inner *Set) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	beneath := map[*Set]int{}
	depth := chain(inner, beneath, func(s *Set) links { return s.inner })
	if beneath[outer] > 0 || depth+chain(outer, map[*Set]int{}, func(s *Set) links { return s.outer }) > maxDepth {
		return unix.ELOOP
	}
	connect(outer, inner, 1)
	for s := range beneath {
		if wakeups(s) > maxWakeups {
			connect(outer, inner, -1)
			return unix.EINVAL
		}
	}
	return nil
}

func (g *Graph) unlink(outer, inner *Set) {
	g.mu.Lock()
	defer g.mu.Unlock()
	connect(outer, inner, -1)
}

func connect(outer, inner *Set, delta int) {
	outer.inner.add(inner, delta)
	inner.outer.add(outer, delta)
}

// chain returns the number of sets in the longest chain that starts at s, and
// records it in lengths for every set that it reaches.
func chain(s *Set, lengths map[*Set]int, next func(*Set) links) int {
	if lengths[s] == 0 {
		longest := 0
		for other := range next(s) {
			longest = max(longest, chain(other, lengths, next))
		}
		lengths[s] = longest + 1
	}
	return lengths[s]
}

// wakeups counts the notifications that an event in s sets off. It stops
// counting past maxWakeups.
func wakeups(s *Set) int {
	total := 0
	for outer, watches := range s.outer {
		if total += watches * (1 + wakeups(outer)); total > maxWakeups {
			break
		}
	}
	return total
}

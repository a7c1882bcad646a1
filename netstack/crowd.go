package netstack

import (
	"sync"
	"time"

	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

const (
	// maxEndpoints bounds the endpoints that have a port. No descriptor counts a TCP
	// connection that is closing, or that waits for accept.
	maxEndpoints = 1 << 19

	// A count takes a walk over them all. It is due after so many connections, or at
	// the bound after so long.
	recountEvery, recountAfter = 4096, 100 * time.Millisecond
)

// A crowd is the endpoints of all the networks of a sandbox.
type crowd struct {
	limit int

	mu        sync.Mutex
	stacks    map[*stack.Stack]struct{}
	size      int // at the last count
	counted   time.Time
	connected int // since then
}

func newCrowd() *crowd { return &crowd{limit: maxEndpoints, stacks: map[*stack.Stack]struct{}{}} }

func (c *crowd) join(s *stack.Stack) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stacks[s] = struct{}{}
}

func (c *crowd) leave(s *stack.Stack) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.stacks, s)
}

// admit reports whether one more connection may start.
func (c *crowd) admit() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.connected >= min(recountEvery, c.limit) || c.size >= c.limit && time.Since(c.counted) > recountAfter {
		c.size, c.connected = 0, 0
		for s := range c.stacks {
			c.size += len(s.RegisteredEndpoints())
		}
		c.counted = time.Now()
	}
	if c.size >= c.limit {
		return false
	}
	c.connected++
	return true
}

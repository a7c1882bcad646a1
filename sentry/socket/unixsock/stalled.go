package unixsock

import (
	"sync"

	"gvisor.dev/gvisor/pkg/waiter"
)

// stalled is the sockets that wait for room in another's inbox or backlog. That
// is rare, so all of them try again whenever such room appears anywhere.
type stalled struct {
	mu      sync.Mutex
	sockets map[*Socket]struct{}
}

// stall arranges to notify sender when s may have room. The caller holds s.mu.
func (s *Socket) stall(sender *Socket) {
	s.awaited = true
	set := &s.ns.stalled
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.sockets == nil {
		set.sockets = map[*Socket]struct{}{}
	}
	set.sockets[sender] = struct{}{}
}

// unlockWithRoom unlocks s.mu after a change that a stalled sender must see.
func (s *Socket) unlockWithRoom() {
	awaited := s.awaited
	s.awaited = false
	s.mu.Unlock()
	if !awaited {
		return
	}
	set := &s.ns.stalled
	set.mu.Lock()
	sockets := set.sockets
	set.sockets = nil
	set.mu.Unlock()
	for sender := range sockets {
		sender.Notify(waiter.WritableEvents)
	}
}

func (set *stalled) remove(s *Socket) {
	set.mu.Lock()
	defer set.mu.Unlock()
	delete(set.sockets, s)
}

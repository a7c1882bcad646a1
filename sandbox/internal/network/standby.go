package network

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/netstack/broker"
)

// A standby starts a broker when the Sentry first asks it for something. That is for
// rules that allow nothing, under which a broker's only work is to report denials.
type standby struct {
	mu      sync.Mutex
	process *brokerProcess
	closed  bool
}

// await takes over the broker's end of the control socket, and the Request's Audit.
func (s *standby) await(r Request, policy broker.Policy, control int) {
	defer unix.Close(control) // Without a broker, the guest then gets ENETDOWN.
	defer r.Audit.close()
	n, err := 0, error(unix.EINTR)
	for err == unix.EINTR {
		n, _, err = unix.Recvfrom(control, make([]byte, 1), unix.MSG_PEEK)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if n <= 0 || s.closed {
		return
	}
	if s.process, err = launchBroker(r, policy, control); err != nil {
		r.Log.Warnf("denials of the network are not reported: %v", err)
	}
}

func (s *standby) end() *brokerProcess {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.process
}

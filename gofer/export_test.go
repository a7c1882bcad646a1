package gofer

import "bytes"

// The wire protocol, for tests that play a hostile Sentry.
type (
	Request = request
	Op      = op
)

const (
	OpWorkspace   = opWorkspace
	OpObserve     = opObserve
	OpGetXattr    = opGetXattr
	OpRemoveXattr = opRemoveXattr
	LastOp        = opEvents
	LastAction    = uint64(actStatFS)
)

func (r *Request) Bytes() []byte { return r.appendTo(nil) }

// RoundTrip sends any message on a free lane.
func (c *Client) RoundTrip(message []byte, with FD) ([]byte, FD, error) {
	l := c.takeLane()
	defer l.mu.Unlock()
	if l.buffer == nil {
		l.buffer = make([]byte, maxMessage)
	}
	reply, fd, err := l.roundTrip(message, with)
	return bytes.Clone(reply), fd, err
}

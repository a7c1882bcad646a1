package socket

// A PeekOffset is SO_PEEK_OFF: how many queued bytes the next MSG_PEEK passes
// over. A negative one is off.
type PeekOffset int32

// NoPeekOffset is that of a new socket.
const NoPeekOffset PeekOffset = -1

// Set takes the option's value.
func (o *PeekOffset) Set(value []byte) error {
	v, err := Decode[PeekOffset](value)
	if err == nil {
		*o = v
	}
	return err
}

// Skip returns the bytes to pass over.
func (o PeekOffset) Skip() int { return max(int(o), 0) }

// Move follows a peek of n bytes, or a read of -n.
func (o *PeekOffset) Move(n int) {
	if *o >= 0 {
		*o = max(*o+PeekOffset(n), 0)
	}
}

package socket

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/bpf"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// The filters of a sandbox are bounded together. A short one costs less than its socket.
const freeInstructions, maxChargedInstructions = 64, 1 << 22

// A Filter is the classic BPF program of SO_ATTACH_FILTER.
type Filter struct {
	source  []bpf.Instruction
	program bpf.Program
}

// filterHeader is struct sock_fprog.
type filterHeader struct {
	Length       uint16
	_            [6]byte
	Instructions guest.Ptr[bpf.Instruction]
}

// loadFilter reads and checks the program that an option's value points to.
func loadFilter(c vfs.Caller, core *Core, value []byte) (*Filter, error) {
	header, err := Decode[filterHeader](value)
	if err != nil || len(value) != len(guest.Bytes(&header)) || header.Instructions == 0 || header.Length > unix.BPF_MAXINSNS {
		return nil, unix.EINVAL
	}
	f := new(Filter)
	if f.source, err = header.Instructions.LoadSlice(c, int(header.Length)); err != nil {
		return nil, err
	}
	for _, i := range f.source {
		// Negative offsets ask for facts about a packet that are not in its bytes.
		const classAndMode = 0xe7
		if i.OpCode&classAndMode == unix.BPF_LD|unix.BPF_ABS && int32(i.K) < 0 {
			return nil, unix.EINVAL
		}
	}
	if f.program, err = bpf.Compile(f.source, false); err != nil {
		return nil, unix.EINVAL
	}
	if len(f.source) > freeInstructions && !core.Filters.Take(f, len(f.source), maxChargedInstructions) {
		return nil, unix.ENOMEM
	}
	return f, nil
}

// Keep returns how many of a packet's bytes the filter lets through, and false if
// it drops the packet. A nil filter keeps all.
func (f *Filter) Keep(packet []byte) (int, bool) {
	if f == nil {
		return len(packet), true
	}
	// Reading past the end and dividing by zero both drop the packet.
	verdict, err := bpf.Exec[bpf.BigEndian](f.program, packet)
	return min(int(verdict), len(packet)), err == nil && verdict != 0
}

// Source returns the program as it was attached, and its length in instructions.
func (f *Filter) Source() ([]byte, int) {
	if f == nil {
		return nil, 0
	}
	return guest.SliceBytes(f.source), len(f.source)
}

package systrap

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A parcel is what a thread's transfer buffer holds, or is about to: one of these.
type parcel struct {
	fetched platform.Range // as the syscall trapped
	posted  platform.Range // for the stub to copy as it resumes
	calls   []host.Call    // for it to make as it resumes
	lent    []platform.HostFD

	lost bool // a posted copy has failed, and nobody has been told
}

// maxPostedCalls is enough to load a program and its interpreter.
const maxPostedCalls = 16

// Post implements platform.Courier. Only a stub that came by a syscall survives a fault.
func (t *thread) Post(addr platform.Addr, src []byte) bool {
	if !t.inSyscall || !t.fitsTransfer(addr, len(src)) {
		return false
	}
	t.flush()
	t.fetched = platform.Range{}
	t.posted = platform.Range{Start: addr, End: addr + platform.Addr(copy(t.stub.box.transfer[:], src))}
	return true
}

// A laterThread puts off the calls that it is told to make.
type laterThread struct{ *thread }

// Later implements platform.Courier.
func (t *thread) Later() platform.Thread {
	if !t.p.lenient {
		return t
	}
	return laterThread{t}
}

// hostIsLenient reports whether the host grants every small private mapping.
func hostIsLenient() bool {
	for _, resource := range []int{unix.RLIMIT_AS, unix.RLIMIT_DATA} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) != nil || limit.Cur != unix.RLIM_INFINITY {
			return false
		}
	}
	policy := host.OvercommitPolicy()
	return (policy == host.OvercommitByGuess || policy == host.OvercommitAlways) && host.MaxMappings(0) >= host.UsualMappings
}

func (t laterThread) HostCall(c host.Call) (uint64, error) {
	if len(t.calls) == maxPostedCalls || t.posted.Len() > 0 {
		if err := t.deliver(); err != nil {
			return 0, err
		}
	}
	lent, err := lend(&c, t.lent)
	if err != nil {
		return 0, err
	}
	t.fetched, t.calls, t.lent = platform.Range{}, append(t.calls, c), lent
	return 0, nil
}

// Settle implements platform.Courier.
func (t *thread) Settle() error {
	err := t.deliver()
	if lost := t.lost; lost && err == nil {
		t.lost = false
		return unix.EFAULT
	}
	return err
}

func (t *thread) deliver() error {
	p, s := t.p, t.stub
	posted := t.posted
	t.fetched, t.posted = platform.Range{}, platform.Range{}
	if posted.Len() > 0 {
		_, err := s.space.Write(posted.Start, s.box.transfer[:posted.Len()])
		t.lost = t.lost || err != nil
	}
	if len(t.calls) == 0 {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	t.packCalls()
	result, err := p.order(s, turnSettle, host.Call{})
	if err == nil {
		_, err = host.Result(result)
	}
	return err
}

// flush is deliver for a caller that has nobody to tell of a failure. If nothing
// waits, it keeps what was fetched.
func (t *thread) flush() {
	if (t.posted.Len() > 0 || len(t.calls) > 0) && t.deliver() != nil {
		t.p.mu.Lock()
		defer t.p.mu.Unlock()
		t.p.kill(t.stub.space)
	}
}

// packCalls comes just before the stub is given the turn, under p.mu.
func (t *thread) packCalls() {
	s := t.stub
	if s.dead {
		t.dropParcel()
		return
	}
	s.box.calls = uint32(copy((*[maxPostedCalls]host.Call)(unsafe.Pointer(&s.box.transfer))[:], t.calls))
	s.permit(t.calls...)
	s.loans.current = append(s.loans.current, t.lent...)
	t.calls, t.lent = t.calls[:0], t.lent[:0]
}

func (t *thread) dropParcel() {
	closeAll(t.lent)
	t.parcel = parcel{}
}

// packCopy comes just before the stub resumes.
func (t *thread) packCopy() {
	box := t.stub.box
	box.at, box.length, box.calls = uint64(t.posted.Start), uint32(t.posted.Len()), 0
	t.fetched, t.posted = platform.Range{}, platform.Range{}
}

// unpack notes what the stub says that it has fetched. A lie only changes what its
// own syscall reads.
func (t *thread) unpack() {
	box := t.stub.box
	if at, length := platform.Addr(atomic.LoadUint64(&box.at)), int(atomic.LoadUint32(&box.length)); t.fitsTransfer(at, length) {
		t.fetched = platform.Range{Start: at, End: at + platform.Addr(length)}
	}
}

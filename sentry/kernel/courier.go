package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// Postpone lets the present syscall's changes to the task's private memory and
// mappings wait until it returns. It is for a call that tells no other task of them.
func (t *Task) Postpone() {
	if t.trace.Load() == nil {
		t.courier, _ = t.thread.(platform.Courier)
	}
}

// post is CopyOut, if that can be postponed.
func (t *Task) post(addr guest.Addr, src []byte) bool {
	return t.courier != nil && len(src) <= platform.PageSize &&
		t.memory.IsPlainData(mm.Range{Start: addr, End: addr + guest.Addr(len(src))}) && t.courier.Post(addr, src)
}

// settle comes before others may look at the task's memory, or change it while the task waits.
func (t *Task) settle() {
	courier, ok := t.thread.(platform.Courier)
	if !ok {
		return
	}
	switch err := courier.Settle(); {
	case err == nil:
	case err != unix.EFAULT:
		t.ExitGroup(killedBy(unix.SIGKILL))
	case t.courier != nil:
		t.lostCopy = true
	default:
		t.Registers().Rax = errnoResult(unix.EFAULT)
	}
}

// endPostponing is given a syscall's error, and returns the one that counts.
func (t *Task) endPostponing(err error) error {
	if t.courier = nil; t.lostCopy {
		t.lostCopy, err = false, unix.EFAULT
	}
	return err
}

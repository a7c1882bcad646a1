package syscalls

import (
	"math/bits"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func affinityCalls() []entry {
	return []entry{
		call3(unix.SYS_SCHED_GETAFFINITY, schedGetaffinity),
		call3(unix.SYS_SCHED_SETAFFINITY, schedSetaffinity),
		call3(unix.SYS_GETCPU, getcpu).partial("reports the first CPU that the thread may use; the vDSO reports the true one"),
	}
}

// schedGetaffinity returns how many bytes it stored: enough words for every CPU.
func schedGetaffinity(t *kernel.Task, tid kernel.PID, size uint32, out guest.Addr) (int, error) {
	const wordSize = 8
	all := t.Kernel().Processors()
	words := len(all)
	for words > 1 && all[words-1] == 0 {
		words--
	}
	if size%wordSize != 0 || int(size) < words*wordSize {
		return 0, unix.EINVAL
	}
	target, err := taskOrSelf(t, tid)
	if err != nil {
		return 0, err
	}
	cpus := target.Affinity()
	return t.CopyOut(out, guest.SliceBytes(cpus[:words]))
}

func schedSetaffinity(t *kernel.Task, tid kernel.PID, size uint32, in guest.Addr) (int, error) {
	var cpus unix.CPUSet
	mask := guest.Bytes(&cpus)
	if _, err := t.CopyIn(in, mask[:min(int(size), len(mask))]); err != nil {
		return 0, err
	}
	target, err := taskOrSelf(t, tid)
	if err != nil {
		return 0, err
	}
	if !t.MayReschedule(target) {
		return 0, unix.EPERM
	}
	all := target.Container().Processors()
	for i := range cpus {
		cpus[i] &= all[i]
	}
	if cpus.Count() == 0 {
		return 0, unix.EINVAL
	}
	target.SetAffinity(cpus)
	return 0, nil
}

func getcpu(t *kernel.Task, cpu, node guest.Ptr[uint32], _ guest.Addr) (int, error) {
	first := 0
	for _, word := range t.Affinity() {
		if first += bits.TrailingZeros64(uint64(word)); word != 0 {
			break
		}
	}
	if err := cpu.StoreIfSet(t, uint32(first)); err != nil {
		return 0, err
	}
	return 0, node.StoreIfSet(t, 0)
}

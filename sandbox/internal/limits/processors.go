package limits

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// processors are those that a sandbox is pinned to. No guest can widen the set: the
// Sentry moves stubs only among those that it finds itself on.
type processors unix.CPUSet

// chooseProcessors picks at random, so that sandboxes do not all share the first ones.
func chooseProcessors(count int) (*processors, error) {
	var allowed, chosen unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("find the processors: %w", err)
	}
	for _, cpu := range rand.Perm(8 * int(unsafe.Sizeof(allowed))) {
		if allowed.IsSet(cpu) && chosen.Count() < count {
			chosen.Set(cpu)
		}
	}
	return (*processors)(&chosen), nil
}

// pin goes over a process's threads until none is new, as each may start another.
func (p *processors) pin(pid int) error {
	pinned := map[int]bool{}
	for known := -1; known < len(pinned); {
		known = len(pinned)
		threads, err := threadsOf(pid)
		for _, thread := range threads {
			if failure := unix.SchedSetaffinity(thread, (*unix.CPUSet)(p)); failure != nil && failure != unix.ESRCH {
				err = failure
			}
			pinned[thread] = true
		}
		if err != nil {
			return fmt.Errorf("--cpus: pin the sandbox to its processors: %w", err)
		}
	}
	return nil
}

func threadsOf(pid int) (threads []int, err error) {
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, entry := range entries {
		if thread, err := strconv.Atoi(entry.Name()); err == nil {
			threads = append(threads, thread)
		}
	}
	return threads, err
}

package syscalls

import (
	"cmp"
	"hash/maphash"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/epoll"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func kcmpCalls() []entry { return []entry{call5(unix.SYS_KCMP, comparer{maphash.MakeSeed()}.kcmp)} }

// A kcmpKind is one of KCMP_*.
type kcmpKind int32

const (
	kcmpFile kcmpKind = iota
	kcmpMemory
	kcmpFiles
	kcmpFS
	kcmpSignalHandlers
	kcmpIO
	kcmpSemaphoreUndo
	kcmpEpollTarget
)

// kcmpEpollSlot is struct kcmp_epoll_slot.
type kcmpEpollSlot struct {
	set, target vfs.FD
	index       uint32
}

// A comparer orders objects by a keyed hash, so that the guest learns no address.
type comparer struct{ seed maphash.Seed }

func compareObjects[T comparable](c comparer, a, b T) int {
	switch {
	case a == b:
		return 0
	case maphash.Comparable(c.seed, a) < maphash.Comparable(c.seed, b):
		return 1
	}
	return 2
}

func (c comparer) kcmp(t *kernel.Task, first, second kernel.PID, kind kcmpKind, index1, index2 uint64) (int, error) {
	a, b := t.PIDNamespace().Task(first), t.PIDNamespace().Task(second)
	switch {
	case a == nil || b == nil:
		return 0, unix.ESRCH
	case !t.MayAttach(a) || !t.MayAttach(b):
		return 0, unix.EPERM
	}
	x, y := a.Shareable(), b.Shareable()
	switch kind {
	case kcmpFile, kcmpEpollTarget:
		return c.compareFiles(t, a, b, kind, index1, index2)
	case kcmpMemory:
		return compareObjects(c, x.Memory, y.Memory), nil
	case kcmpFiles:
		return compareObjects(c, x.Files, y.Files), nil
	case kcmpFS:
		return compareObjects(c, x.FS, y.FS), nil
	case kcmpSignalHandlers:
		return compareObjects(c, x.SignalHandlers, y.SignalHandlers), nil
	case kcmpIO:
		return 0, nil // as for two tasks that Linux has given no context: nothing here schedules I/O
	case kcmpSemaphoreUndo:
		return compareObjects(c, x.SemaphoreUndo, y.SemaphoreUndo), nil
	}
	return 0, unix.EINVAL
}

func (c comparer) compareFiles(t, a, b *kernel.Task, kind kcmpKind, index1, index2 uint64) (int, error) {
	slot := kcmpEpollSlot{set: vfs.FD(index2)}
	if kind == kcmpEpollTarget {
		var err error
		if slot, err = guest.Ptr[kcmpEpollSlot](index2).Load(t); err != nil {
			return 0, err
		}
	}
	x, err := fileOfTask(a, vfs.FD(index1))
	if err != nil {
		return 0, unix.EBADF
	}
	defer x.Release()
	y, err := fileOfTask(b, slot.set)
	if err != nil {
		return 0, unix.EBADF
	}
	defer y.Release()
	if kind == kcmpFile {
		return compareObjects(c, x, y), nil
	}
	set, ok := y.Ops().(*epoll.Set)
	if !ok {
		return 0, unix.EINVAL
	}
	// A number may have named several files in turn.
	targets := set.Targets(slot.target)
	if int(slot.index) >= len(targets) {
		return 0, unix.ENOENT
	}
	slices.SortFunc(targets, func(f, g *vfs.File) int {
		return cmp.Compare(maphash.Comparable(c.seed, f), maphash.Comparable(c.seed, g))
	})
	return compareObjects(c, x, targets[slot.index]), nil
}

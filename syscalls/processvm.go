package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func processMemoryCalls() []entry {
	return []entry{
		call6(unix.SYS_PROCESS_VM_READV, processVMReadv),
		call6(unix.SYS_PROCESS_VM_WRITEV, processVMWritev),
		call5(unix.SYS_PROCESS_MADVISE, processMadvise).partial("advice about paging is checked and ignored, and there is no other for another process"),
	}
}

// A side is one end of a copy between two address spaces.
type side struct {
	memory guest.Memory
	pieces iovecs
}

func processVMReadv(t *kernel.Task, pid kernel.PID, local guest.Ptr[iovec], localCount uint64, remote guest.Ptr[iovec], remoteCount, flags uint64) (int, error) {
	return withBothSides(t, pid, local, localCount, remote, remoteCount, flags, func(own, other side) (int, error) { return copySides(t, own, other) })
}

func processVMWritev(t *kernel.Task, pid kernel.PID, local guest.Ptr[iovec], localCount uint64, remote guest.Ptr[iovec], remoteCount, flags uint64) (int, error) {
	return withBothSides(t, pid, local, localCount, remote, remoteCount, flags, func(own, other side) (int, error) { return copySides(t, other, own) })
}

func withBothSides(t *kernel.Task, pid kernel.PID, local guest.Ptr[iovec], localCount uint64, remote guest.Ptr[iovec], remoteCount, flags uint64,
	use func(own, other side) (int, error),
) (int, error) {
	if flags != 0 {
		return 0, unix.EINVAL
	}
	own, err := loadIovecs(t, local, localCount)
	if err != nil || len(own) == 0 {
		return 0, err
	}
	other, err := loadRemoteIovecs(t, remote, remoteCount)
	if err != nil || len(other) == 0 {
		return 0, err
	}
	target, err := taskOrSelf(t, pid)
	if err != nil || pid == 0 {
		return 0, unix.ESRCH
	}
	memory, err := t.HoldMemoryOf(target, t.MayAttach)
	if err != nil {
		return 0, err
	}
	defer memory.Release()
	return use(side{t, own}, side{memory, other})
}

// loadRemoteIovecs leaves a bad address for the copy to find.
func loadRemoteIovecs(m guest.Memory, array guest.Ptr[iovec], count uint64) (kept iovecs, err error) {
	if count > maxIovecs {
		return nil, unix.EINVAL
	}
	pieces, err := array.LoadSlice(m, int(count))
	if err != nil {
		return nil, err
	}
	room := uint64(maxTransfer)
	for _, piece := range pieces {
		if int64(piece.Len) < 0 {
			return nil, unix.EINVAL
		}
		if piece.Len = min(piece.Len, room); piece.Len > 0 {
			kept, room = append(kept, piece), room-piece.Len
		}
	}
	return kept, nil
}

func copySides(t *kernel.Task, to, from side) (int, error) {
	total, done := min(to.pieces.size(), from.pieces.size()), 0
	for done < total && !t.Killed() {
		buffer := t.Buffer(total - done)
		n, reading := from.pieces.gather(from.memory, done, buffer)
		n, writing := to.pieces.scatter(to.memory, done, buffer[:n])
		if done += n; reading != nil || writing != nil {
			return progress(done, unix.EFAULT)
		}
	}
	return done, nil
}

func processMadvise(t *kernel.Task, fd vfs.FD, array guest.Ptr[iovec], count uint64, advice mm.Advice, flags uint32) (int, error) {
	if flags != 0 {
		return 0, unix.EINVAL
	}
	pieces, err := loadIovecs(t, array, count)
	if err != nil {
		return 0, err
	}
	named, _, err := getPIDFD(t, fd)
	if err != nil {
		return 0, err
	}
	p := named.Process
	memory := p.Leader().HoldMemory()
	if memory == nil {
		return 0, unix.ESRCH
	}
	defer memory.Release()
	switch {
	case memory == t.Memory():
	case !t.MayInspect(p.Leader()):
		return 0, unix.EACCES
	case advice != unix.MADV_COLD && advice != unix.MADV_PAGEOUT && advice != unix.MADV_WILLNEED:
		return 0, unix.EINVAL // those three need no thread of the target's
	case !t.Credentials().Can(unix.CAP_SYS_NICE):
		return 0, unix.EPERM
	}
	done := 0
	for _, piece := range pieces {
		if err := memory.Advise(t.MemoryCaller(), t, piece.Base, piece.Len, advice); err != nil {
			return progress(done, err)
		}
		done += int(piece.Len)
	}
	return done, nil
}

package syscalls

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func waitCalls() []entry {
	return []entry{
		call4(unix.SYS_WAIT4, wait4).partial(partOfUsage),
		call5(unix.SYS_WAITID, waitid).partial(partOfUsage),
	}
}

const (
	waitEvents     = unix.WEXITED | unix.WSTOPPED | unix.WCONTINUED
	wait4Flags     = unix.WNOHANG | unix.WUNTRACED | unix.WCONTINUED | unix.WNOTHREAD | unix.WCLONE | unix.WALL
	waitidFlags    = wait4Flags | unix.WEXITED | unix.WNOWAIT
	waitidInfoSize = 28 // waitid writes siginfo_t only up to si_status
)

// awaited returns what a number stands for, or else an ID that no child has.
func awaited(t *kernel.Task, number kernel.PID) *kernel.ID {
	if id := t.PIDNamespace().ID(number); id != nil {
		return id
	}
	return new(kernel.ID)
}

func wait4(t *kernel.Task, pid kernel.PID, status guest.Ptr[unix.WaitStatus], flags kernel.WaitFlags, usage guest.Ptr[unix.Rusage]) (kernel.PID, error) {
	o := kernel.WaitOptions{Flags: flags | unix.WEXITED}
	switch {
	case flags&^wait4Flags != 0:
		return 0, unix.EINVAL
	case pid == math.MinInt32:
		return 0, unix.ESRCH
	case pid > 0:
		o.Process = awaited(t, pid)
	case pid == 0:
		o.Group = t.Process().Group().ID()
	case pid < -1:
		o.Group = awaited(t, -pid)
	}
	report, err := t.Wait(o)
	if err != nil || report.PID == 0 {
		return 0, err
	}
	if err := status.StoreIfSet(t, report.Status); err != nil {
		return 0, err
	}
	return report.PID, storeUsage(t, usage, report)
}

func waitid(t *kernel.Task, kind int32, id kernel.PID, out guest.Addr, flags kernel.WaitFlags, usage guest.Ptr[unix.Rusage]) (int, error) {
	o := kernel.WaitOptions{Flags: flags}
	switch {
	case flags&^waitidFlags != 0, flags&waitEvents == 0:
		return 0, unix.EINVAL
	case kind == unix.P_ALL:
	case kind == unix.P_PID && id > 0:
		o.Process = awaited(t, id)
	case kind == unix.P_PGID && id > 0:
		o.Group = awaited(t, id)
	case kind == unix.P_PGID && id == 0:
		o.Group = t.Process().Group().ID()
	case kind == unix.P_PIDFD && id >= 0:
		p, fileFlags, err := getPIDFD(t, vfs.FD(id))
		if err != nil {
			return 0, err
		}
		if o.Process = p.ID(); fileFlags.Has(unix.O_NONBLOCK) {
			o.Flags |= unix.WNOHANG
		}
	default:
		return 0, unix.EINVAL
	}

	report, err := t.Wait(o)
	var info kernel.SignalInfo
	switch {
	case err != nil:
		return 0, err
	case report.PID != 0:
		info = report.Info()
		if err := storeUsage(t, usage, report); err != nil {
			return 0, err
		}
	case flags&unix.WNOHANG == 0:
		return 0, unix.EAGAIN
	}
	if out != 0 {
		_, err = t.CopyOut(out, guest.Bytes(&info)[:waitidInfoSize])
	}
	return 0, err
}

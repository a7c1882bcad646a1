package kernel

import (
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A PIDFD is a file that names one process or thread for good, and becomes
// readable when that exits.
type PIDFD struct {
	Process *Process
	// Thread is set by PIDFD_THREAD. If it is the leader, it lasts as the process does.
	Thread *ID
}

// ID is what the file names.
func (fd PIDFD) ID() *ID {
	if fd.Thread != nil {
		return fd.Thread
	}
	return fd.Process.id
}

// Ready implements vfs.Pollable.
func (fd PIDFD) Ready(events waiter.EventMask) waiter.EventMask {
	switch {
	case fd.ID().gone.Load():
		return events&waiter.ReadableEvents | waiter.EventHUp
	case fd.Process.zombie.Load():
		return events & waiter.ReadableEvents
	}
	return 0
}

// Subscribe implements vfs.Pollable.
func (fd PIDFD) Subscribe(e *waiter.Entry) { fd.Process.stateEvents.Subscribe(e) }

// Unsubscribe implements vfs.Pollable.
func (fd PIDFD) Unsubscribe(e *waiter.Entry) { fd.Process.stateEvents.Unsubscribe(e) }

// Close implements vfs.FileOps.
func (PIDFD) Close() {}

// The numbers of a pidfd's ioctls, whose type is 0xff.
const (
	pidfdCgroupNamespace = 0xff01 + iota
	pidfdIPCNamespace
	pidfdMountNamespace
	pidfdNetworkNamespace
	pidfdPIDNamespace
	pidfdChildrensPIDNamespace
	pidfdTimeNamespace
	pidfdChildrensTimeNamespace
	pidfdUserNamespace
	pidfdUTSNamespace
	pidfdGetInfo
)

// Ioctl implements vfs.Ioctler.
func (fd PIDFD) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	const readWrite, sizeMask = 3, 1<<14 - 1
	t := c.(*Task)
	if request&0xffff == pidfdGetInfo && request>>30 == readWrite {
		return 0, fd.storeInfo(t, guest.Ptr[pidfdInfo](arg), uintptr(request>>16&sizeMask))
	}
	if request < pidfdCgroupNamespace || request > pidfdUTSNamespace {
		return 0, unix.ENOTTY
	}
	target := fd.ID().Task()
	switch {
	case target == nil:
		return 0, unix.ESRCH
	case arg != 0:
		return 0, unix.EINVAL
	case request == pidfdTimeNamespace, request == pidfdChildrensTimeNamespace:
		return 0, unix.EOPNOTSUPP
	}
	all := target.HoldNamespaces()
	if all == nil {
		return 0, unix.ESRCH
	}
	defer all.Release()
	ns := map[vfs.IoctlRequest]Namespace{
		pidfdCgroupNamespace: all.Cgroup, pidfdIPCNamespace: all.IPC, pidfdMountNamespace: all.Mount,
		pidfdNetworkNamespace: all.Network, pidfdPIDNamespace: target.PIDNamespace(), pidfdChildrensPIDNamespace: all.PID,
		pidfdUserNamespace: UserNamespace{target.UserNamespace()}, pidfdUTSNamespace: all.UTS,
	}[request]
	if !t.MayInspect(target) {
		return 0, unix.EACCES
	}
	return t.openNamespace(ns)
}

// pidfdInfo is the first version of struct pidfd_info.
type pidfdInfo struct {
	mask             uint64
	_                uint64 // cgroup
	tid, pid, parent PID
	ids              [4]userAndGroup // real, effective, saved and filesystem
	exitStatus       unix.WaitStatus
}

type userAndGroup struct {
	uid auth.UID
	gid auth.GID
}

// storeInfo is PIDFD_GET_INFO.
func (fd PIDFD) storeInfo(t *Task, at guest.Ptr[pidfdInfo], size uintptr) error {
	const hasNumbers, hasCredentials, hasExit = 1, 2, 8
	if at == 0 || size < unsafe.Sizeof(pidfdInfo{}) {
		return unix.EINVAL
	}
	asked, err := guest.Ptr[uint64](at).Load(t)
	if err != nil {
		return err
	}
	var info pidfdInfo
	id, p := fd.ID(), fd.Process
	switch target := id.Task(); {
	case t.PIDOf(id) == 0, target == nil && asked&hasExit == 0:
		return unix.ESRCH
	case target == nil:
		info.mask, info.exitStatus = hasExit, id.exitStatus
	default:
		c, users := target.Credentials(), t.UserNamespace()
		shown := func(uid auth.UID, gid auth.GID) userAndGroup {
			return userAndGroup{users.ShownUID(uid), users.ShownGID(gid)}
		}
		info = pidfdInfo{
			mask: hasNumbers | hasCredentials, tid: t.PIDOf(id), pid: t.PIDOf(p.id), parent: t.PIDOf(target.Snapshot().Parent),
			ids: [...]userAndGroup{
				shown(c.RealUID, c.RealGID), shown(c.EffectiveUID, c.EffectiveGID), shown(c.SavedUID, c.SavedGID), shown(c.FSUID, c.FSGID),
			},
		}
	}
	// The fields of later versions read as zero.
	text := make([]byte, size)
	copy(text, guest.Bytes(&info))
	_, err = t.CopyOut(guest.Addr(at), text)
	return err
}

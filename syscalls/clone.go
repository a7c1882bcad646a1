package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func cloneCalls() []entry {
	return []entry{
		call0(unix.SYS_FORK, fork),
		call0(unix.SYS_VFORK, vfork),
		call5(unix.SYS_CLONE, clone),
		call2(unix.SYS_CLONE3, clone3).partial(noTime + ", and so does CLONE_INTO_CGROUP"),
	}
}

// cloneWord is the first argument of clone: flags, and an exit signal in the low byte.
type cloneWord uint32

func (w cloneWord) String() string {
	text := guest.Names{
		{unix.CLONE_VM, "CLONE_VM"}, {unix.CLONE_FS, "CLONE_FS"},
		{unix.CLONE_FILES, "CLONE_FILES"}, {unix.CLONE_SIGHAND, "CLONE_SIGHAND"},
		{unix.CLONE_PIDFD, "CLONE_PIDFD"}, {unix.CLONE_VFORK, "CLONE_VFORK"},
		{unix.CLONE_PARENT, "CLONE_PARENT"}, {unix.CLONE_THREAD, "CLONE_THREAD"},
		{unix.CLONE_SYSVSEM, "CLONE_SYSVSEM"}, {unix.CLONE_SETTLS, "CLONE_SETTLS"},
		{unix.CLONE_PARENT_SETTID, "CLONE_PARENT_SETTID"},
		{unix.CLONE_CHILD_CLEARTID, "CLONE_CHILD_CLEARTID"},
		{unix.CLONE_CHILD_SETTID, "CLONE_CHILD_SETTID"},
		{unix.CLONE_NEWUSER, "CLONE_NEWUSER"}, {unix.CLONE_NEWPID, "CLONE_NEWPID"},
		{unix.CLONE_NEWUTS, "CLONE_NEWUTS"}, {unix.CLONE_NEWIPC, "CLONE_NEWIPC"},
		{unix.CLONE_NEWNET, "CLONE_NEWNET"}, {unix.CLONE_NEWNS, "CLONE_NEWNS"},
		{unix.CLONE_NEWCGROUP, "CLONE_NEWCGROUP"},
	}.Flags(uint64(w &^ unix.CSIGNAL))
	if sig := signalArg(w & unix.CSIGNAL); sig != 0 {
		text += "|" + sig.String()
	}
	return text
}

func fork(t *kernel.Task) (kernel.PID, error) {
	return t.Clone(kernel.CloneOptions{ExitSignal: unix.SIGCHLD})
}

func vfork(t *kernel.Task) (kernel.PID, error) {
	return t.Clone(kernel.CloneOptions{Flags: unix.CLONE_VM | unix.CLONE_VFORK, ExitSignal: unix.SIGCHLD})
}

func clone(t *kernel.Task, w cloneWord, stack guest.Addr, parentTID, childTID guest.Ptr[kernel.PID], tls guest.Addr) (kernel.PID, error) {
	return cloneTask(t, guest.Ptr[vfs.FD](parentTID), kernel.CloneOptions{
		Flags: kernel.CloneFlags(w &^ unix.CSIGNAL), ExitSignal: unix.Signal(w & unix.CSIGNAL),
		Stack: stack, TLS: tls, ParentTID: parentTID, ChildTID: childTID,
	})
}

// cloneArgs is struct clone_args.
type cloneArgs struct {
	flags               kernel.CloneFlags
	pidfd               guest.Ptr[vfs.FD]
	childTID, parentTID guest.Ptr[kernel.PID]
	exitSignal          uint64
	stack, stackSize    guest.Addr
	tls                 guest.Addr
	setTID              guest.Ptr[kernel.PID]
	setTIDCount         uint64
	_                   uint64 // cgroup
}

func clone3(t *kernel.Task, at guest.Ptr[cloneArgs], size uint64) (kernel.PID, error) {
	const (
		firstVersionSize = 64
		known            = 0xffffffff&^unix.CSIGNAL&^unix.CLONE_DETACHED | unix.CLONE_CLEAR_SIGHAND
	)
	a, err := at.LoadExtensible(t, size, firstVersionSize)
	if err != nil {
		return 0, err
	}
	top := a.stack + a.stackSize
	switch {
	case a.flags&^known != 0, (a.setTID == 0) != (a.setTIDCount == 0), a.setTIDCount > kernel.MaxPIDNesting,
		a.exitSignal != 0 && !kernel.ValidSignal(unix.Signal(a.exitSignal)),
		a.exitSignal != 0 && a.flags.Any(unix.CLONE_THREAD|unix.CLONE_PARENT),
		(a.stack == 0) != (a.stackSize == 0), top < a.stack, top > platform.MaxSegmentBase:
		return 0, unix.EINVAL
	}
	numbers, err := a.setTID.LoadSlice(t, int(a.setTIDCount))
	if err != nil {
		return 0, err
	}
	return cloneTask(t, a.pidfd, kernel.CloneOptions{
		SetTID: numbers, Flags: a.flags, ExitSignal: unix.Signal(a.exitSignal),
		Stack: top, TLS: a.tls, ParentTID: a.parentTID, ChildTID: a.childTID,
	})
}

func cloneTask(t *kernel.Task, pidfd guest.Ptr[vfs.FD], o kernel.CloneOptions) (kernel.PID, error) {
	switch f := o.Flags; {
	case !f.Any(unix.CLONE_PIDFD):
		return t.Clone(o)
	case f.Any(unix.CLONE_DETACHED),
		f.Any(unix.CLONE_PARENT_SETTID) && guest.Addr(pidfd) == guest.Addr(o.ParentTID):
		return 0, unix.EINVAL
	}
	slots, err := t.Files().Reserve(1)
	if err != nil {
		return 0, err
	}
	defer slots.Release()
	if err := pidfd.Store(t, slots.FDs()[0]); err != nil {
		return 0, err
	}
	o.Created = func(child *kernel.Task) {
		slots.Install(unix.O_CLOEXEC, newPIDFD(t, pidfdOf(child, o.Flags.Any(unix.CLONE_THREAD)), 0))
	}
	return t.Clone(o)
}

package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func cloneCalls() []entry {
	const noTime = "CLONE_NEWTIME returns EINVAL"
	return []entry{
		call0(unix.SYS_FORK, fork),
		call0(unix.SYS_VFORK, vfork),
		call5(unix.SYS_CLONE, clone),
		call2(unix.SYS_CLONE3, clone3).partial(noTime + ", and so does CLONE_INTO_CGROUP"),
		call1(unix.SYS_UNSHARE, unshare).partial(noTime),
		call2(unix.SYS_SETNS, setns).partial(noTime),
	}
}

// cloneWord is the first argument of clone: flags, and an exit signal in the low byte.
type cloneWord uint32

func (w cloneWord) String() string {
	text := guest.FormatFlags(uint64(w&^unix.CSIGNAL), []guest.Flag{
		{Bits: unix.CLONE_VM, Name: "CLONE_VM"}, {Bits: unix.CLONE_FS, Name: "CLONE_FS"},
		{Bits: unix.CLONE_FILES, Name: "CLONE_FILES"}, {Bits: unix.CLONE_SIGHAND, Name: "CLONE_SIGHAND"},
		{Bits: unix.CLONE_PIDFD, Name: "CLONE_PIDFD"}, {Bits: unix.CLONE_VFORK, Name: "CLONE_VFORK"},
		{Bits: unix.CLONE_PARENT, Name: "CLONE_PARENT"}, {Bits: unix.CLONE_THREAD, Name: "CLONE_THREAD"},
		{Bits: unix.CLONE_SYSVSEM, Name: "CLONE_SYSVSEM"}, {Bits: unix.CLONE_SETTLS, Name: "CLONE_SETTLS"},
		{Bits: unix.CLONE_PARENT_SETTID, Name: "CLONE_PARENT_SETTID"},
		{Bits: unix.CLONE_CHILD_CLEARTID, Name: "CLONE_CHILD_CLEARTID"},
		{Bits: unix.CLONE_CHILD_SETTID, Name: "CLONE_CHILD_SETTID"},
		{Bits: unix.CLONE_NEWUSER, Name: "CLONE_NEWUSER"}, {Bits: unix.CLONE_NEWPID, Name: "CLONE_NEWPID"},
		{Bits: unix.CLONE_NEWUTS, Name: "CLONE_NEWUTS"}, {Bits: unix.CLONE_NEWIPC, Name: "CLONE_NEWIPC"},
		{Bits: unix.CLONE_NEWNET, Name: "CLONE_NEWNET"}, {Bits: unix.CLONE_NEWNS, Name: "CLONE_NEWNS"},
		{Bits: unix.CLONE_NEWCGROUP, Name: "CLONE_NEWCGROUP"},
	})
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
	a, err := loadExtensible(t, at, size, firstVersionSize)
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

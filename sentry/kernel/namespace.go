package kernel

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// A NamespaceKind is one of the things that a namespace can isolate.
type NamespaceKind uint8

// The kinds.
const (
	UserKind NamespaceKind = iota
	PIDKind
	UTSKind
	IPCKind
	NetworkKind
	MountKind
	CgroupKind
	NamespaceKinds
)

// NamespaceFlags has the flag of every kind.
const NamespaceFlags CloneFlags = unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC |
	unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP

type kindFacts struct {
	name string
	flag CloneFlags
	// most bounds how many a kernel makes besides its first.
	most int32
	// first is the inode of the first, which programs know from Linux.
	first uint64
}

func (kind NamespaceKind) facts() kindFacts {
	return [NamespaceKinds]kindFacts{
		UserKind:    {"user", unix.CLONE_NEWUSER, 4096, 4026531837},
		PIDKind:     {"pid", unix.CLONE_NEWPID, 4096, 4026531836},
		UTSKind:     {"uts", unix.CLONE_NEWUTS, 4096, 4026531838},
		IPCKind:     {"ipc", unix.CLONE_NEWIPC, 256, 4026531839},
		NetworkKind: {"net", unix.CLONE_NEWNET, 256, 4026531840},
		MountKind:   {"mnt", unix.CLONE_NEWNS, 1024, 4026531841},
		CgroupKind:  {"cgroup", unix.CLONE_NEWCGROUP, 4096, 4026531835},
	}[kind]
}

// String is the kind's name in /proc.
func (kind NamespaceKind) String() string { return kind.facts().name }

// Flag is the kind's flag for clone, unshare and setns.
func (kind NamespaceKind) Flag() CloneFlags { return kind.facts().flag }

// A Namespace is one of any kind.
type Namespace interface {
	Kind() NamespaceKind
	// Number is the inode of the namespace's file.
	Number() uint64
	// Owner is where a capability over the namespace counts.
	Owner() *auth.UserNamespace

	// Hold adds a reference, for one who has one already. The last Release may
	// close files, so its caller holds no lock.
	Hold()
	Release()

	// tryHold is Hold for one who has none. It fails once the namespace has ended.
	tryHold() bool
}

// A namespace is what all kinds but the user namespace have in common.
type namespace struct {
	kind   NamespaceKind
	number uint64
	owner  *auth.UserNamespace
	refs   atomic.Int32
	refund func()
	end    func() // may be nil
}

// Kind implements Namespace.
func (ns *namespace) Kind() NamespaceKind { return ns.kind }

// Number implements Namespace.
func (ns *namespace) Number() uint64 { return ns.number }

// Owner implements Namespace.
func (ns *namespace) Owner() *auth.UserNamespace { return ns.owner }

// Hold implements Namespace.
func (ns *namespace) Hold() { ns.refs.Add(1) }

func (ns *namespace) tryHold() bool {
	for {
		if refs := ns.refs.Load(); refs == 0 || ns.refs.CompareAndSwap(refs, refs+1) {
			return refs != 0
		}
	}
}

// Release implements Namespace.
func (ns *namespace) Release() {
	if ns.refs.Add(-1) != 0 {
		return
	}
	if ns.end != nil {
		ns.end()
	}
	ns.refund()
}

// begin gives ns its one reference. It belongs to the user namespace of maker.
func (ns *namespace) begin(k *Kernel, kind NamespaceKind, maker *auth.Credentials) (err error) {
	ns.kind, ns.owner = kind, maker.UserNamespace
	ns.refs.Store(1)
	ns.number, ns.refund, err = k.namespaces.charge(kind, maker)
	return err
}

// beginFirst is begin for a namespace that the kernel holds for good.
func (ns *namespace) beginFirst(kind NamespaceKind) {
	ns.kind, ns.number = kind, kind.facts().first
	ns.refs.Store(1)
}

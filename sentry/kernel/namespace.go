package kernel

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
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

// A UserNamespace is an auth.UserNamespace as a Namespace. It lives as long as
// any credentials name it, so its references are not counted.
type UserNamespace struct{ *auth.UserNamespace }

// Kind implements Namespace.
func (UserNamespace) Kind() NamespaceKind { return UserKind }

// Owner implements Namespace. The initial namespace stands for its own.
func (ns UserNamespace) Owner() *auth.UserNamespace { return ns.Parent() }

// Hold implements Namespace.
func (UserNamespace) Hold() {}

// Release implements Namespace.
func (UserNamespace) Release() {}

func (UserNamespace) tryHold() bool { return true }

// A namespaceLedger counts a kernel's namespaces.
type namespaceLedger struct {
	quota  auth.Quota
	counts [NamespaceKinds]atomic.Int32
	made   atomic.Uint64

	mu        sync.Mutex
	users     []chargedUserNamespace
	collected time.Time
	files     vfs.Device
}

// device is st_dev of all namespaces' files.
func (l *namespaceLedger) device(v *vfs.VFS) vfs.Device {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.files == 0 {
		l.files = v.NewDevice()
	}
	return l.files
}

type chargedUserNamespace struct {
	ns     weak.Pointer[auth.UserNamespace]
	refund func()
}

// NamespaceLimit is /proc/sys/user/max_*_namespaces, as it is in a user namespace.
func (k *Kernel) NamespaceLimit(in *auth.UserNamespace, kind NamespaceKind) int32 {
	limit := k.ledger.quota.Of(in).Limit(auth.Resource(kind))
	if in == nil {
		return min(limit, kind.facts().most)
	}
	return limit
}

// SetNamespaceLimit changes NamespaceLimit.
func (k *Kernel) SetNamespaceLimit(in *auth.UserNamespace, kind NamespaceKind, limit int32) {
	k.ledger.quota.Of(in).SetLimit(auth.Resource(kind), limit)
}

// charge counts a namespace that c makes, and gives it a number.
func (l *namespaceLedger) charge(kind NamespaceKind, c *auth.Credentials) (number uint64, refund func(), err error) {
	const firstNumber = 4026532000
	count := &l.counts[kind]
	if count.Add(1) <= kind.facts().most {
		if undo, ok := l.quota.Charge(c.UserNamespace, c.EffectiveUID, auth.Resource(kind)); ok {
			return firstNumber + l.made.Add(1), func() {
				undo()
				count.Add(-1)
			}, nil
		}
	}
	count.Add(-1)
	return 0, nil, unix.ENOSPC
}

// begin gives ns its one reference. It belongs to the user namespace of maker.
func (ns *namespace) begin(k *Kernel, kind NamespaceKind, maker *auth.Credentials) (err error) {
	ns.kind, ns.owner = kind, maker.UserNamespace
	ns.refs.Store(1)
	ns.number, ns.refund, err = k.ledger.charge(kind, maker)
	return err
}

// beginFirst is begin for a namespace that the kernel holds for good.
func (ns *namespace) beginFirst(kind NamespaceKind) {
	ns.kind, ns.number = kind, kind.facts().first
	ns.refs.Store(1)
}

// NewUserNamespace returns one below that of maker. See auth.Credentials.Enter.
func (k *Kernel) NewUserNamespace(maker *auth.Credentials) (*auth.UserNamespace, error) {
	l := &k.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	number, refund, err := l.charge(UserKind, maker)
	if err != nil && l.refundUnused() {
		number, refund, err = l.charge(UserKind, maker)
	}
	if err != nil {
		return nil, err
	}
	ns, err := maker.NewUserNamespace(number)
	if err != nil {
		refund()
		return nil, err
	}
	l.users = append(l.users, chargedUserNamespace{weak.Make(ns), refund})
	return ns, nil
}

// refundUnused stops counting the user namespaces that nothing leads to, and
// reports whether there were any. Only the garbage collector knows which those
// are, and a guest may not keep it running. The caller holds l.mu.
func (l *namespaceLedger) refundUnused() bool {
	const rest = 100 * time.Millisecond
	before := len(l.users)
	if before > 0 && time.Since(l.collected) > rest {
		runtime.GC()
		l.collected = time.Now()
	}
	l.users = slices.DeleteFunc(l.users, func(u chargedUserNamespace) bool {
		unused := u.ns.Value() == nil
		if unused {
			u.refund()
		}
		return unused
	})
	return len(l.users) < before
}

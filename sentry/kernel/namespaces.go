package kernel

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Namespaces is those of a task, apart from its user namespace, which is in its
// credentials.
type Namespaces struct {
	// PID is where the task's children are born. See also Task.PIDNamespace.
	PID     *PIDNamespace
	UTS     *UTSNamespace
	IPC     *SubsystemNamespace
	Network *SubsystemNamespace
	Mount   *MountNamespace
	Cgroup  *CgroupNamespace
}

// Of returns the namespace of any kind but UserKind.
func (n *Namespaces) Of(kind NamespaceKind) Namespace {
	return [NamespaceKinds]Namespace{
		PIDKind: n.PID, UTSKind: n.UTS, IPCKind: n.IPC, NetworkKind: n.Network, MountKind: n.Mount, CgroupKind: n.Cgroup,
	}[kind]
}

// set replaces the namespace of the same kind as ns, which is not UserKind.
func (n *Namespaces) set(ns Namespace) {
	switch ns := ns.(type) {
	case *PIDNamespace:
		n.PID = ns
	case *UTSNamespace:
		n.UTS = ns
	case *MountNamespace:
		n.Mount = ns
	case *CgroupNamespace:
		n.Cgroup = ns
	case *SubsystemNamespace:
		if ns.kind == IPCKind {
			n.IPC = ns
		} else {
			n.Network = ns
		}
	}
}

// or fills the gaps in n.
func (n Namespaces) or(other *Namespaces) Namespaces {
	return Namespaces{
		PID: cmp.Or(n.PID, other.PID), UTS: cmp.Or(n.UTS, other.UTS), IPC: cmp.Or(n.IPC, other.IPC),
		Network: cmp.Or(n.Network, other.Network), Mount: cmp.Or(n.Mount, other.Mount), Cgroup: cmp.Or(n.Cgroup, other.Cgroup),
	}
}

// HeldNamespaces is Namespaces that do not change, with a reference to each.
// Tasks share one until they part ways, so a fork costs one count.
type HeldNamespaces struct {
	Namespaces
	refs atomic.Int32
}

// Hold takes a reference to each namespace. The caller has one already.
func (n Namespaces) Hold() *HeldNamespaces {
	for kind := PIDKind; kind < NamespaceKinds; kind++ {
		n.Of(kind).Hold()
	}
	held := &HeldNamespaces{Namespaces: n}
	return held.share()
}

func (h *HeldNamespaces) share() *HeldNamespaces {
	h.refs.Add(1)
	return h
}

// Release undoes Hold. The caller holds no lock.
func (h *HeldNamespaces) Release() {
	if h.refs.Add(-1) != 0 {
		return
	}
	for kind := PIDKind; kind < NamespaceKinds; kind++ {
		h.Of(kind).Release()
	}
}

// Namespaces is the kernel's first ones, which last as long as it does.
func (k *Kernel) Namespaces() Namespaces { return k.first }

// Namespaces is the task's own. The caller does not change them.
func (t *Task) Namespaces() *Namespaces { return &t.namespaces.Namespaces }

// HoldNamespaces returns the task's namespaces for the caller to Release, or
// nil if it has exited. Anyone may call it.
func (t *Task) HoldNamespaces() *HeldNamespaces {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	if t.namespaces == nil {
		return nil
	}
	return t.namespaces.share()
}

// UserNamespace is where the task's ids and capabilities have their meaning.
// Anyone may call it.
func (t *Task) UserNamespace() *auth.UserNamespace { return t.Credentials().UserNamespace }

func firstNamespaces(k *Kernel, c Config) Namespaces {
	n := Namespaces{
		PID: &PIDNamespace{kernel: k, ids: map[PID]*ID{}}, UTS: &UTSNamespace{},
		IPC: &SubsystemNamespace{state: c.IPC}, Network: &SubsystemNamespace{state: c.Network},
		Mount: &MountNamespace{}, Cgroup: &CgroupNamespace{},
	}
	n.PID.beginFirst(PIDKind)
	n.UTS.beginFirst(UTSKind)
	n.IPC.beginFirst(IPCKind)
	n.Network.beginFirst(NetworkKind)
	n.Mount.beginFirst(MountKind)
	n.Cgroup.beginFirst(CgroupKind)
	n.UTS.SetHostname(c.Hostname)
	n.UTS.SetDomainname(c.Domainname)
	return n
}

// A UTSNamespace is the two names of uname.
type UTSNamespace struct {
	namespace
	hostname, domainname atomic.Pointer[string]
}

// NewUTSNamespace returns one for the caller to Release.
func (k *Kernel) NewUTSNamespace(maker *auth.Credentials, hostname, domainname string) (*UTSNamespace, error) {
	ns := &UTSNamespace{}
	if err := ns.begin(k, UTSKind, maker); err != nil {
		return nil, err
	}
	ns.SetHostname(hostname)
	ns.SetDomainname(domainname)
	return ns, nil
}

// Hostname is uname's nodename.
func (ns *UTSNamespace) Hostname() string { return *ns.hostname.Load() }

// SetHostname changes Hostname.
func (ns *UTSNamespace) SetHostname(name string) { ns.hostname.Store(&name) }

// Domainname is uname's domainname.
func (ns *UTSNamespace) Domainname() string { return *ns.domainname.Load() }

// SetDomainname changes Domainname.
func (ns *UTSNamespace) SetDomainname(name string) { ns.domainname.Store(&name) }

// A Subsystem is what a package above the kernel keeps for one IPC or network
// namespace.
type Subsystem interface {
	// Release is called, with no lock held, when nothing refers to the namespace.
	Release()
}

// A SubsystemNamespace is an IPC or a network namespace.
type SubsystemNamespace struct {
	namespace
	state Subsystem
}

// State is what Config gave or made for the namespace, or nil if it has no such thing.
func (ns *SubsystemNamespace) State() Subsystem { return ns.state }

// KeepCounted is for a NewSubsystem whose state can outlive the namespace. That then
// counts against the limits until done is called, once, from anywhere.
func (ns *SubsystemNamespace) KeepCounted() (done func()) {
	done, ns.refund = ns.refund, func() {}
	return done
}

// NewIPCNamespace returns an empty one for the caller to Release.
func (k *Kernel) NewIPCNamespace(maker *auth.Credentials) (*SubsystemNamespace, error) {
	return k.newSubsystemNamespace(IPCKind, maker, k.newIPC)
}

// NewNetworkNamespace returns an empty one for the caller to Release.
func (k *Kernel) NewNetworkNamespace(maker *auth.Credentials) (*SubsystemNamespace, error) {
	return k.newSubsystemNamespace(NetworkKind, maker, k.newNetwork)
}

func (k *Kernel) newSubsystemNamespace(kind NamespaceKind, maker *auth.Credentials, create NewSubsystem) (*SubsystemNamespace, error) {
	ns := &SubsystemNamespace{}
	if err := ns.begin(k, kind, maker); err != nil {
		return nil, err
	}
	if create != nil {
		ns.state = create(ns)
		ns.end = ns.state.Release
	}
	return ns, nil
}

// NewSubsystem makes the state of a new namespace, whose State is not yet set.
type NewSubsystem func(ns *SubsystemNamespace) Subsystem

// A CgroupNamespace hides the cgroups above a task's own. A guest cannot leave
// its container's cgroup, so all of them show the same.
type CgroupNamespace struct{ namespace }

// NewCgroupNamespace returns one for the caller to Release.
func (k *Kernel) NewCgroupNamespace(maker *auth.Credentials) (*CgroupNamespace, error) {
	ns := &CgroupNamespace{}
	if err := ns.begin(k, CgroupKind, maker); err != nil {
		return nil, err
	}
	return ns, nil
}

// A MountNamespace is a tree of mounts.
type MountNamespace struct {
	namespace
	mounts *vfs.MountNamespace
	filled sync.Once
}

// NewMountNamespace takes over a reference to mounts, and returns one for the
// caller to Release.
func (k *Kernel) NewMountNamespace(maker *auth.Credentials, mounts *vfs.MountNamespace) (*MountNamespace, error) {
	ns := &MountNamespace{mounts: mounts}
	if err := ns.begin(k, MountKind, maker); err != nil {
		mounts.Release()
		return nil, err
	}
	ns.end = mounts.Release
	return ns, nil
}

// fillFirstMountNamespace gives it the tree that holds the root of the first
// process to be started in it.
func (k *Kernel) fillFirstMountNamespace(spec *ProcessSpec) {
	if ns := k.first.Mount; (spec.Namespaces.Mount == nil || spec.Namespaces.Mount == ns) && spec.FS != nil && !spec.FS.Root().IsZero() {
		ns.filled.Do(func() { ns.mounts = k.vfs.NewMountNamespace(nil, spec.FS.Root()) })
	}
}

// Mounts is the namespace as the VFS knows it.
func (ns *MountNamespace) Mounts() *vfs.MountNamespace { return ns.mounts }

// MountNamespace implements vfs.NamespacedCaller.
func (t *Task) MountNamespace() *vfs.MountNamespace { return t.namespaces.Mount.mounts }

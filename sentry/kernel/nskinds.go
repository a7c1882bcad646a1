package kernel

import (
	"sync"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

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

// NewSubsystem makes the state of a new namespace, whose State is not yet set.
type NewSubsystem func(ns *SubsystemNamespace) Subsystem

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

// newNetworkNamespace returns an empty one for the caller to Release.
func (k *Kernel) newNetworkNamespace(maker *auth.Credentials) (*SubsystemNamespace, error) {
	return k.newSubsystemNamespace(NetworkKind, maker, k.newNetwork)
}

// GiveNetwork makes the kernel's first network namespace belong to a user namespace.
// It comes before any process is spawned.
func (k *Kernel) GiveNetwork(owner *auth.UserNamespace) { k.first.Network.owner = owner }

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

// MountNamespace implements vfs.NamespacedCaller.
func (t *Task) MountNamespace() *vfs.MountNamespace { return t.namespaces.Mount.mounts }

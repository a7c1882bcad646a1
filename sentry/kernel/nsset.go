package kernel

import (
	"cmp"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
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

// HoldNamespace returns the one of a kind that the task is in, for the caller to
// Release, or nil if it has exited. Anyone may call it.
func (t *Task) HoldNamespace(kind NamespaceKind) Namespace {
	switch kind {
	case UserKind:
		return UserNamespace{t.UserNamespace()}
	case PIDKind:
		if ns := t.PIDNamespace(); ns.tryHold() {
			return ns
		}
		return nil
	}
	all := t.HoldNamespaces()
	if all == nil {
		return nil
	}
	defer all.Release()
	ns := all.Of(kind)
	ns.Hold()
	return ns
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

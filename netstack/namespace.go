package netstack

import (
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// Of returns the network in which a running task makes sockets.
func Of(t *kernel.Task) *Network { return t.Namespaces().Network.State().(*Network) }

// NewNamespace is a kernel.NewSubsystem. The new network has only loopback, which
// is down. It shares n's budget, so that the bound holds for the whole sandbox.
func (n *Network) NewNamespace(ns *kernel.SubsystemNamespace) kernel.Subsystem {
	child := New()
	child.budget, child.startsDown, child.core.Owner = n.budget, true, ns.Owner()
	child.core.Filters = n.core.Filters
	child.onEnd = ns.KeepCounted()
	return child
}

// Release implements kernel.Subsystem. Open sockets keep the network working, and
// counted among the namespaces.
func (n *Network) Release() { n.core.WhenEmpty(func() { go n.end() }) }

// end stops the stack, or keeps it from starting: a file of /proc or /sys may yet ask.
func (n *Network) end() {
	n.ended.Store(true)
	if st, err := n.stack(); err == nil {
		n.budget.crowd.leave(st)
		st.Destroy()
	}
	if n.onEnd != nil {
		n.onEnd()
	}
}

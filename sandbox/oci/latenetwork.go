package oci

import (
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/namespace"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// awaitNetwork records that the engine may yet fill the network namespace of pid.
// Under a policy the broker is there already, and will use whatever comes.
func (c *creation) awaitNetwork(pid int) error {
	n := c.namespaces.networkOf(pid)
	if n.Mode == network.None || n.Fence != nil || !n.Fresh || !c.namespaces.has(specs.NetworkNamespace) || !network.IsEmpty(n.Namespace) {
		return nil
	}
	return c.container.Change(func() error {
		c.container.LateNetwork = string(n.Mode)
		return nil
	})
}

// attachLateNetwork gives the sandbox what has come since awaitNetwork.
func attachLateNetwork(c *state.Container, client *boot.Client) error {
	if c.LateNetwork == "" {
		return nil
	}
	return network.AttachLate(network.Mode(c.LateNetwork), namespace.Path(c.PID, specs.NetworkNamespace), func(parcel, broker int) error {
		if broker != 0 {
			if err := c.Cgroup.Add(broker); err != nil {
				return err
			}
		}
		return client.Connect(parcel)
	})
}

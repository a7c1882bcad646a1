package oci

import (
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// fence puts a container's network under its policy, if it has one, and completes the
// record of that. A member of a pod has the network of its sandbox.
func (c *creation) fence(record *state.Policy, sandbox string) error {
	b := c.bundle
	if record == nil {
		return nil
	} else if sandbox != "" {
		first, err := state.At(sandbox)
		if err != nil {
			return err
		}
		// checkPod has seen to it that there is one. Its files may have changed since.
		record.Network, record.Authority = first.Policy.Network, first.Policy.Authority
		return network.PrepareMember(record.Network, record.Authority, &b.Config, &b.Files)
	}
	fence, err := network.Prepare(record.Network, &b.Config, &b.Files)
	if err == nil {
		c.namespaces.network.Fence, record.Authority = fence, fence.Authority
	}
	return err
}

// shielded keeps a container's secrets from hooks that would inherit the runtime's environment.
func shielded(c *state.Container, hooks []specs.Hook) []specs.Hook {
	if c.Policy == nil || len(c.Policy.Network.Secrets) == 0 {
		return hooks
	}
	hooks = slices.Clone(hooks)
	for i := range hooks {
		if hooks[i].Env == nil {
			hooks[i].Env = network.WithoutSecrets(c.Policy.Network)
		}
	}
	return hooks
}

package adhoc

import (
	"errors"

	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
)

// fence gives a guest the network that the policy allows.
func (s *Sandbox) fence(c *monitor.Container) (err error) {
	rules, authority := s.policy.Network, ""
	if c.Network.Mode = s.flags.NetworkMode(); c.Network.Mode != network.None {
		if c.Network.Fence, err = network.Prepare(rules, &c.Guest, &c.Files); err != nil {
			return err
		}
		authority = c.Network.Fence.Authority
	} else if !rules.IsEmpty() {
		return errors.New("--network=none leaves no way to a host, a secret or a published port; leave out the flag or those rules")
	}
	gateway := broker.StandIns().Addr().Next()
	c.Guest.Nodes = append(c.Guest.Nodes, s.view.NetworkFiles(gateway.String(), authority)...)
	return nil
}

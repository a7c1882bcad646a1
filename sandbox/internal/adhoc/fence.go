package adhoc

import (
	"errors"

	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
)

// fence gives a guest the network that rules allow.
func fence(c *monitor.Container, mode network.Mode, rules policy.Network) (err error) {
	if c.Network.Mode = mode; c.Network.Mode != network.None {
		c.Network.Fence, err = network.Prepare(rules, &c.Guest, &c.Files)
	} else if !rules.IsEmpty() {
		err = errors.New("--network=none leaves no way to a host, a secret or a published port; leave out the flag or those rules")
	}
	return err
}

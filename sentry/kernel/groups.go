package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// Sockets, queues and files keep their maker's credentials, so a guest could leave
// a long list of groups behind in each. A short one costs less than its keeper.
const freeGroups, maxChargedGroups = 64, 1 << 24

// ChargeGroups counts a list that setgroups has made, for as long as anything has it.
func (k *Kernel) ChargeGroups(groups []auth.GID) error {
	if len(groups) > freeGroups && !k.groupLists.Take(&groups[0], len(groups), maxChargedGroups) {
		return unix.ENOMEM
	}
	return nil
}

package socket

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// Credentials say who sent a message or made a connection. They become numbers
// only for a reader, whose namespaces decide which.
type Credentials struct {
	Process *kernel.Process // nil for the kernel, and for one on the host
	UID     auth.UID
	GID     auth.GID
}

// For returns struct ucred as a task sees it.
func (c Credentials) For(reader *kernel.Task) unix.Ucred {
	var pid kernel.PID
	if c.Process != nil {
		pid = reader.PIDOf(c.Process.ID())
	}
	users := reader.Credentials().UserNamespace
	return unix.Ucred{Pid: int32(pid), Uid: uint32(users.ShownUID(c.UID)), Gid: uint32(users.ShownGID(c.GID))}
}

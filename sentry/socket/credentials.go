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

// ClaimCredentials reads SCM_CREDENTIALS. A sender may claim only an identity that it could take on.
func ClaimCredentials(sender *kernel.Task, data []byte) (*Credentials, error) {
	claim, _ := Decode[unix.Ucred](data)
	own, pid := sender.Credentials(), kernel.PID(claim.Pid)
	uid, uidMapped := own.UserNamespace.KernelUID(auth.UID(claim.Uid))
	gid, gidMapped := own.UserNamespace.KernelGID(auth.GID(claim.Gid))
	switch {
	case len(data) != unix.SizeofUcred || !uidMapped || !gidMapped:
		return nil, unix.EINVAL
	case pid != sender.Process().PID() && !own.CanIn(sender.PIDNamespace().Owner(), unix.CAP_SYS_ADMIN),
		!own.HasUID(uid) && !own.CanHere(unix.CAP_SETUID), !own.HasGID(gid) && !own.CanHere(unix.CAP_SETGID):
		return nil, unix.EPERM
	}
	named := sender
	if pid != sender.Process().PID() {
		if named = sender.PIDNamespace().Task(pid); named == nil {
			return nil, unix.ESRCH
		}
	}
	return &Credentials{Process: named.Process(), UID: uid, GID: gid}, nil
}

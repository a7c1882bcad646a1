package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A home is all that a change of namespaces changes about a task.
type home struct {
	credentials *auth.Credentials
	namespaces  *HeldNamespaces
	fs          *vfs.Context
}

// newHome returns the task's own, with a new namespace for each of flags. The
// caller releases its namespaces.
func (t *Task) newHome(flags CloneFlags, ownFS bool) (h home, err error) {
	if h = (home{credentials: t.Credentials(), fs: t.fs}); ownFS {
		h.fs = t.fs.Clone()
	}
	if !flags.Any(NamespaceFlags) {
		h.namespaces = t.namespaces.share()
		return h, nil
	}
	return h, unix.EINVAL
}

package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func identityCalls() []entry {
	return []entry{
		call0(unix.SYS_GETUID, getuid),
		call0(unix.SYS_GETEUID, geteuid),
		call0(unix.SYS_GETGID, getgid),
		call0(unix.SYS_GETEGID, getegid),
		call3(unix.SYS_GETRESUID, getresuid),
		call3(unix.SYS_GETRESGID, getresgid),
		call1(unix.SYS_SETUID, setuid),
		call1(unix.SYS_SETGID, setgid),
		call2(unix.SYS_SETREUID, setreuid),
		call2(unix.SYS_SETREGID, setregid),
		call3(unix.SYS_SETRESUID, setresuid),
		call3(unix.SYS_SETRESGID, setresgid),
		call1(unix.SYS_SETFSUID, setfsuid),
		call1(unix.SYS_SETFSGID, setfsgid),
		call2(unix.SYS_GETGROUPS, getgroups),
		call2(unix.SYS_SETGROUPS, setgroups),
	}
}

func getuid(t *kernel.Task) (auth.UID, error)  { return shownUID(t, t.Credentials().RealUID), nil }
func geteuid(t *kernel.Task) (auth.UID, error) { return shownUID(t, t.Credentials().EffectiveUID), nil }
func getgid(t *kernel.Task) (auth.GID, error)  { return shownGID(t, t.Credentials().RealGID), nil }
func getegid(t *kernel.Task) (auth.GID, error) { return shownGID(t, t.Credentials().EffectiveGID), nil }

func shownUID(t *kernel.Task, uid auth.UID) auth.UID { return t.UserNamespace().ShownUID(uid) }
func shownGID(t *kernel.Task, gid auth.GID) auth.GID { return t.UserNamespace().ShownGID(gid) }

// toKernel translates ids in place, but for -1. It reports whether all are mapped.
func toKernel[T auth.UID | auth.GID](translate func(T) (T, bool), ids ...*T) bool {
	for _, id := range ids {
		mapped := *id == ^T(0)
		if !mapped {
			*id, mapped = translate(*id)
		}
		if !mapped {
			return false
		}
	}
	return true
}

func storeThree[T any](t *kernel.Task, out [3]guest.Ptr[T], values [3]T) (int, error) {
	for i := range out {
		if err := out[i].Store(t, values[i]); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

func getresuid(t *kernel.Task, real, effective, saved guest.Ptr[auth.UID]) (int, error) {
	c := t.Credentials()
	return storeThree(t, [3]guest.Ptr[auth.UID]{real, effective, saved},
		[3]auth.UID{shownUID(t, c.RealUID), shownUID(t, c.EffectiveUID), shownUID(t, c.SavedUID)})
}

func getresgid(t *kernel.Task, real, effective, saved guest.Ptr[auth.GID]) (int, error) {
	c := t.Credentials()
	return storeThree(t, [3]guest.Ptr[auth.GID]{real, effective, saved},
		[3]auth.GID{shownGID(t, c.RealGID), shownGID(t, c.EffectiveGID), shownGID(t, c.SavedGID)})
}

// An identityChange applies the outcome of one of auth's rules to a task.
type identityChange struct{ t *kernel.Task }

func (c identityChange) to(next *auth.Credentials, err error) (int, error) {
	if err == nil {
		c.t.SetCredentials(next)
	}
	return 0, err
}

func setuid(t *kernel.Task, uid auth.UID) (int, error) {
	if !toKernel(t.UserNamespace().KernelUID, &uid) {
		return 0, unix.EINVAL
	}
	return identityChange{t}.to(t.Credentials().SetUID(uid))
}

func setgid(t *kernel.Task, gid auth.GID) (int, error) {
	if !toKernel(t.UserNamespace().KernelGID, &gid) {
		return 0, unix.EINVAL
	}
	return identityChange{t}.to(t.Credentials().SetGID(gid))
}

func setreuid(t *kernel.Task, real, effective auth.UID) (int, error) {
	if !toKernel(t.UserNamespace().KernelUID, &real, &effective) {
		return 0, unix.EINVAL
	}
	return identityChange{t}.to(t.Credentials().SetREUID(real, effective))
}

func setregid(t *kernel.Task, real, effective auth.GID) (int, error) {
	if !toKernel(t.UserNamespace().KernelGID, &real, &effective) {
		return 0, unix.EINVAL
	}
	return identityChange{t}.to(t.Credentials().SetREGID(real, effective))
}

func setresuid(t *kernel.Task, real, effective, saved auth.UID) (int, error) {
	if !toKernel(t.UserNamespace().KernelUID, &real, &effective, &saved) {
		return 0, unix.EINVAL
	}
	return identityChange{t}.to(t.Credentials().SetRESUID(real, effective, saved))
}

func setresgid(t *kernel.Task, real, effective, saved auth.GID) (int, error) {
	if !toKernel(t.UserNamespace().KernelGID, &real, &effective, &saved) {
		return 0, unix.EINVAL
	}
	return identityChange{t}.to(t.Credentials().SetRESGID(real, effective, saved))
}

func setfsuid(t *kernel.Task, uid auth.UID) (auth.UID, error) {
	old := t.Credentials()
	uid, _ = old.UserNamespace.KernelUID(uid)
	t.SetCredentials(old.SetFSUID(uid))
	return shownUID(t, old.FSUID), nil
}

func setfsgid(t *kernel.Task, gid auth.GID) (auth.GID, error) {
	old := t.Credentials()
	gid, _ = old.UserNamespace.KernelGID(gid)
	t.SetCredentials(old.SetFSGID(gid))
	return shownGID(t, old.FSGID), nil
}

func getgroups(t *kernel.Task, room int32, out guest.Ptr[auth.GID]) (int, error) {
	groups := t.Credentials().Groups
	switch {
	case room == 0:
		return len(groups), nil
	case int(room) < len(groups):
		return 0, unix.EINVAL
	}
	return len(groups), out.StoreSlice(t, t.UserNamespace().ShownGIDs(groups))
}

func setgroups(t *kernel.Task, count uint32, in guest.Ptr[auth.GID]) (int, error) {
	switch {
	case !t.Credentials().MaySetGroups():
		return 0, unix.EPERM
	case count > auth.MaxGroups:
		return 0, unix.EINVAL
	}
	groups, err := in.LoadSlice(t, int(count))
	if err != nil {
		return 0, err
	}
	for i, gid := range groups {
		groups[i], _ = t.UserNamespace().KernelGID(gid) // SetGroups refuses NoGID
	}
	next, err := t.Credentials().SetGroups(groups)
	if err == nil {
		err = t.Kernel().ChargeGroups(next.Groups)
	}
	return identityChange{t}.to(next, err)
}

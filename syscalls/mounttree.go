package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// mountTreeCalls are those that take mounts by descriptor.
func mountTreeCalls() []entry {
	return []entry{
		call3(unix.SYS_OPEN_TREE, openTree),
		call5(unix.SYS_MOVE_MOUNT, moveMount).partial("MOVE_MOUNT_BENEATH returns EINVAL"),
		call5(unix.SYS_MOUNT_SETATTR, mountSetattr).partial("MOUNT_ATTR_IDMAP returns EINVAL"),
		call2(unix.SYS_FSOPEN, fsopen),
		call3(unix.SYS_FSPICK, fspick),
		call5(unix.SYS_FSCONFIG, fsconfig),
		call3(unix.SYS_FSMOUNT, fsmount),
	}
}

func openTree(t *kernel.Task, dir vfs.FD, name guest.Path, flags atFlags) (vfs.FD, error) {
	ns, clone, recursive := t.MountNamespace(), flags&unix.OPEN_TREE_CLONE != 0, flags&unix.AT_RECURSIVE != 0
	if !flags.within(lookupFlags|unix.AT_NO_AUTOMOUNT|unix.AT_RECURSIVE|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC) || recursive && !clone {
		return 0, unix.EINVAL
	}
	if err := ns.CheckPrivilege(t); clone && err != nil {
		return 0, err
	}
	at, err := locateAt(t, dir, name, flags)
	if err != nil {
		return 0, err
	}
	var f *vfs.File
	if clone {
		f, err = ns.OpenTree(at, recursive)
	} else {
		f, err = at.OpenPath()
	}
	if err != nil {
		return 0, err
	}
	return t.Files().Add(f, flags&unix.OPEN_TREE_CLOEXEC != 0)
}

// moveMountFlags is a set of unix.MOVE_MOUNT_*. Those for the destination are those for
// the source, four bits higher.
type moveMountFlags uint32

func (f moveMountFlags) lookup() (flags atFlags) {
	if f&unix.MOVE_MOUNT_F_SYMLINKS == 0 {
		flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	if f&unix.MOVE_MOUNT_F_EMPTY_PATH != 0 {
		flags |= unix.AT_EMPTY_PATH
	}
	return flags
}

func moveMount(t *kernel.Task, fromDir vfs.FD, fromName guest.Path, toDir vfs.FD, toName guest.Path, flags moveMountFlags) (int, error) {
	const forSource = unix.MOVE_MOUNT_F_SYMLINKS | unix.MOVE_MOUNT_F_AUTOMOUNTS | unix.MOVE_MOUNT_F_EMPTY_PATH
	ns := t.MountNamespace()
	if err := ns.CheckPrivilege(t); err != nil {
		return 0, err
	}
	if flags&^(forSource|forSource<<4|unix.MOVE_MOUNT_SET_GROUP) != 0 {
		return 0, unix.EINVAL
	}
	from, err := locateAt(t, fromDir, fromName, flags.lookup())
	if err != nil {
		return 0, err
	}
	return onPath(t, toDir, toName, (flags >> 4).lookup(), func(to vfs.Location) error {
		if flags&unix.MOVE_MOUNT_SET_GROUP != 0 {
			return ns.JoinGroup(t, from, to)
		}
		return ns.Move(from, to)
	})
}

// mountAttributes is a set of unix.MOUNT_ATTR_*.
type mountAttributes uint64

// flags reports false for an unknown attribute, or an unknown rule for access times.
func (a mountAttributes) flags() (flags vfs.MountFlags, ok bool) {
	for attribute, flag := range map[mountAttributes]vfs.MountFlags{
		unix.MOUNT_ATTR_RDONLY: vfs.ReadOnly, unix.MOUNT_ATTR_NOSUID: vfs.NoSUID, unix.MOUNT_ATTR_NODEV: vfs.NoDev,
		unix.MOUNT_ATTR_NOEXEC: vfs.NoExec, unix.MOUNT_ATTR_NOATIME: vfs.NoAtime, unix.MOUNT_ATTR_STRICTATIME: vfs.StrictAtime,
		unix.MOUNT_ATTR_NODIRATIME: vfs.NoDirAtime, unix.MOUNT_ATTR_NOSYMFOLLOW: vfs.NoSymFollow,
	} {
		if a&attribute != 0 {
			a, flags = a&^attribute, flags|flag
		}
	}
	return flags, a == 0 && !flags.Has(vfs.NoAtime|vfs.StrictAtime)
}

func decodeMountChange(attr unix.MountAttr) (change vfs.MountChange, ok bool) {
	set, setOK := mountAttributes(attr.Attr_set).flags()
	cleared, clearedOK := mountAttributes(attr.Attr_clr &^ unix.MOUNT_ATTR__ATIME).flags()
	// The rule for access times is one field, which is cleared whole to be set.
	switch attr.Attr_clr & unix.MOUNT_ATTR__ATIME {
	case unix.MOUNT_ATTR__ATIME:
		cleared |= vfs.NoAtime | vfs.StrictAtime
	case 0:
		setOK = setOK && attr.Attr_set&unix.MOUNT_ATTR__ATIME == 0
	default:
		clearedOK = false
	}
	p := vfs.Propagation(attr.Propagation)
	change = vfs.MountChange{Flags: vfs.FlagChange{Clear: cleared, Set: set}, Propagation: p}
	return change, setOK && clearedOK && uint64(p) == attr.Propagation && (p == 0 || p.Valid())
}

func mountSetattr(t *kernel.Task, dir vfs.FD, name guest.Path, flags atFlags, in guest.Ptr[unix.MountAttr], size uint64) (int, error) {
	if !flags.within(lookupFlags | unix.AT_NO_AUTOMOUNT | unix.AT_RECURSIVE) {
		return 0, unix.EINVAL
	}
	ns := t.MountNamespace()
	attr, err := in.LoadExtensible(t, size, unix.MOUNT_ATTR_SIZE_VER0)
	if err == nil {
		err = ns.CheckPrivilege(t)
	}
	if err != nil || attr.Attr_set|attr.Attr_clr|attr.Propagation == 0 {
		return 0, err
	}
	change, ok := decodeMountChange(attr)
	if change.Recursive = flags&unix.AT_RECURSIVE != 0; !ok {
		return 0, unix.EINVAL
	}
	return onPath(t, dir, name, flags, func(at vfs.Location) error { return ns.Change(at, change) })
}

// checkMountCall starts a call that takes the privilege to mount, and known flags.
func checkMountCall(t *kernel.Task, flags, known uint32) error {
	err := t.MountNamespace().CheckPrivilege(t)
	if err == nil && flags&^known != 0 {
		return unix.EINVAL
	}
	return err
}

func addConfiguration(t *kernel.Task, cf *vfs.Configuration, closeOnExec bool) (vfs.FD, error) {
	f := t.Kernel().VFS().NewAnonymousFile(t, vfs.Anonymous{Name: "anon_inode:[fscontext]", Mode: 0o600}, unix.O_RDWR, cf)
	return t.Files().Add(f, closeOnExec)
}

func fsopen(t *kernel.Task, typeName guest.String, flags uint32) (vfs.FD, error) {
	if err := checkMountCall(t, flags, unix.FSOPEN_CLOEXEC); err != nil {
		return 0, err
	}
	name, err := guest.Path(typeName).Load(t)
	if err != nil {
		return 0, err
	}
	kind, err := t.Kernel().VFS().FilesystemType(name)
	if err != nil {
		return 0, err
	}
	return addConfiguration(t, vfs.NewConfiguration(kind), flags != 0)
}

func fspick(t *kernel.Task, dir vfs.FD, name guest.Path, flags uint32) (vfs.FD, error) {
	const known = unix.FSPICK_CLOEXEC | unix.FSPICK_SYMLINK_NOFOLLOW | unix.FSPICK_NO_AUTOMOUNT | unix.FSPICK_EMPTY_PATH
	if err := checkMountCall(t, flags, known); err != nil {
		return 0, err
	}
	var lookup atFlags
	if flags&unix.FSPICK_SYMLINK_NOFOLLOW != 0 {
		lookup |= unix.AT_SYMLINK_NOFOLLOW
	}
	if flags&unix.FSPICK_EMPTY_PATH != 0 {
		lookup |= unix.AT_EMPTY_PATH
	}
	at, err := locateAt(t, dir, name, lookup)
	if err != nil {
		return 0, err
	}
	cf, err := at.Pick()
	if err != nil {
		return 0, err
	}
	return addConfiguration(t, cf, flags&unix.FSPICK_CLOEXEC != 0)
}

// configCommand is one of unix.FSCONFIG_*.
type configCommand uint32

const configCreateExclusive configCommand = 8

// check looks at which arguments are there.
func (c configCommand) check(key, value bool, aux int32) error {
	var ok bool
	switch c {
	case unix.FSCONFIG_SET_FLAG:
		ok = key && !value && aux == 0
	case unix.FSCONFIG_SET_STRING:
		ok = key && value && aux == 0
	case unix.FSCONFIG_SET_BINARY:
		ok = key && value && aux > 0 && aux <= 1<<20
	case unix.FSCONFIG_SET_PATH, unix.FSCONFIG_SET_PATH_EMPTY:
		ok = key && value && (aux >= 0 || aux == unix.AT_FDCWD)
	case unix.FSCONFIG_SET_FD:
		ok = key && !value && aux >= 0
	case unix.FSCONFIG_CMD_CREATE, configCreateExclusive, unix.FSCONFIG_CMD_RECONFIGURE:
		ok = !key && !value && aux == 0
	default:
		return unix.EOPNOTSUPP
	}
	if !ok {
		return unix.EINVAL
	}
	return nil
}

func fsconfig(t *kernel.Task, fd vfs.FD, command configCommand, key, value guest.String, aux int32) (int, error) {
	if fd < 0 {
		return 0, unix.EINVAL
	}
	if err := command.check(key != 0, value != 0, aux); err != nil {
		return 0, err
	}
	return 0, onFileOf(t, fd, unix.EINVAL, func(_ *vfs.File, cf *vfs.Configuration) error {
		switch command {
		case unix.FSCONFIG_CMD_CREATE, configCreateExclusive:
			return cf.Create(t)
		case unix.FSCONFIG_CMD_RECONFIGURE:
			return cf.Apply(t)
		case unix.FSCONFIG_SET_FLAG, unix.FSCONFIG_SET_STRING:
			option, err := loadOption(t, key, value)
			if err != nil {
				return err
			}
			return cf.Set(t, option)
		}
		return unix.EINVAL // no filesystem has an option that takes a blob, a path or a descriptor
	})
}

func loadOption(t *kernel.Task, key, value guest.String) (o vfs.Option, err error) {
	const maxLength = 256
	if o.Key, err = key.Load(t, maxLength); err == nil && value != 0 {
		o.Value, err = value.Load(t, maxLength)
	}
	if o.HasValue = value != 0; err == unix.ENAMETOOLONG {
		err = unix.EINVAL
	}
	return o, err
}

func fsmount(t *kernel.Task, fd vfs.FD, flags, attributes uint32) (vfs.FD, error) {
	if err := checkMountCall(t, flags, unix.FSMOUNT_CLOEXEC); err != nil {
		return 0, err
	}
	mountFlags, ok := mountAttributes(attributes).flags()
	if !ok {
		return 0, unix.EINVAL
	}
	var f *vfs.File
	err := onFileOf(t, fd, unix.EINVAL, func(_ *vfs.File, cf *vfs.Configuration) (err error) {
		f, err = cf.Mount(t.MountNamespace(), mountFlags)
		return err
	})
	if err != nil {
		return 0, err
	}
	return t.Files().Add(f, flags != 0)
}

package syscalls

import (
	"bytes"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func mountCalls() []entry {
	return []entry{
		call5(unix.SYS_MOUNT, mount).partial("only the types in /proc/filesystems; others return ENODEV"),
		call2(unix.SYS_UMOUNT2, unmount),
		call2(unix.SYS_PIVOT_ROOT, pivotRoot),
		call3(unix.SYS_SYSFS, filesystemTypes),
	}
}

// mountRequest is a set of unix.MS_*.
type mountRequest uint64

func (r mountRequest) String() string {
	return guest.Names{
		{unix.MS_RDONLY, "MS_RDONLY"}, {unix.MS_NOSUID, "MS_NOSUID"},
		{unix.MS_NODEV, "MS_NODEV"}, {unix.MS_NOEXEC, "MS_NOEXEC"},
		{unix.MS_REMOUNT, "MS_REMOUNT"}, {unix.MS_BIND, "MS_BIND"},
		{unix.MS_MOVE, "MS_MOVE"}, {unix.MS_REC, "MS_REC"},
		{unix.MS_SILENT, "MS_SILENT"}, {unix.MS_UNBINDABLE, "MS_UNBINDABLE"},
		{unix.MS_PRIVATE, "MS_PRIVATE"}, {unix.MS_SLAVE, "MS_SLAVE"},
		{unix.MS_SHARED, "MS_SHARED"}, {unix.MS_RELATIME, "MS_RELATIME"},
	}.Flags(uint64(r))
}

func (r mountRequest) has(bits mountRequest) bool { return r&bits == bits }

// flags returns what r makes of a mount's own options. A remount that says nothing
// of access times leaves them as they are.
func (r mountRequest) flags() vfs.FlagChange {
	change := vfs.FlagChange{Clear: vfs.AllMountFlags, Set: vfs.MountFlags(r) & vfs.AllMountFlags}
	if change.Set.Has(vfs.StrictAtime) {
		change.Set &^= vfs.NoAtime
	}
	if change.Set&vfs.AtimeFlags == 0 && !r.has(unix.MS_RELATIME) {
		change.Clear &^= vfs.AtimeFlags
	}
	return change
}

// split returns the options for all filesystems, and those for one type.
func (r mountRequest) split(data string) (vfs.SuperFlags, vfs.Options) {
	super := vfs.SuperFlags(r) & vfs.AllSuperFlags
	return super, slices.DeleteFunc(vfs.ParseOptions(data), super.Take)
}

func loadOptionalName(t *kernel.Task, s guest.String) (string, error) {
	if s == 0 {
		return "", nil
	}
	text, err := s.Load(t, unix.PathMax)
	if err == unix.ENAMETOOLONG {
		err = unix.EINVAL
	}
	return text, err
}

// loadMountData takes as much of one page as can be read.
func loadMountData(t *kernel.Task, data guest.String) (string, error) {
	if data == 0 {
		return "", nil
	}
	page := make([]byte, platform.PageSize-1)
	n, err := t.CopyIn(guest.Addr(data), page)
	if n == 0 {
		return "", err
	}
	text, _, _ := bytes.Cut(page[:n], []byte{0})
	return string(text), nil
}

func mount(t *kernel.Task, sourceName guest.String, target guest.Path, typeName guest.String, request mountRequest, data guest.String) (int, error) {
	kind, err := loadOptionalName(t, typeName)
	if err != nil {
		return 0, err
	}
	source, err := loadOptionalName(t, sourceName)
	if err != nil {
		return 0, err
	}
	text, err := loadMountData(t, data)
	if err != nil {
		return 0, err
	}
	if request&unix.MS_MGC_MSK == unix.MS_MGC_VAL {
		request &^= unix.MS_MGC_MSK
	}
	const noUser, propagation = 1 << 31, unix.MS_SHARED | unix.MS_PRIVATE | unix.MS_SLAVE | unix.MS_UNBINDABLE
	ns, recursive := t.MountNamespace(), request.has(unix.MS_REC)
	return onPath(t, unix.AT_FDCWD, target, 0, func(at vfs.Location) error {
		if request >= noUser {
			return unix.EINVAL
		}
		if err := ns.CheckPrivilege(t); err != nil {
			return err
		}
		super, options := request.split(text)
		switch {
		case request.has(unix.MS_REMOUNT | unix.MS_BIND):
			return ns.Change(at, vfs.MountChange{Flags: request.flags()})
		case request.has(unix.MS_REMOUNT):
			return ns.Remount(t, at, request.flags(), super, options)
		case request.has(unix.MS_BIND):
			return withSource(t, source, func(from vfs.Location) error { return ns.Bind(at, from, recursive) })
		case request&propagation != 0:
			p := vfs.Propagation(request &^ (unix.MS_REC | unix.MS_SILENT))
			if !p.Valid() {
				return unix.EINVAL
			}
			return ns.Change(at, vfs.MountChange{Propagation: p, Recursive: recursive})
		case request.has(unix.MS_MOVE):
			return withSource(t, source, func(from vfs.Location) error { return ns.Move(from, at) })
		case typeName == 0:
			return unix.EINVAL
		}
		return mountNew(t, at, kind, options, vfs.MountOptions{Flags: request.flags().Set, Source: source, Super: super})
	})
}

func withSource(t *kernel.Task, source string, operation func(vfs.Location) error) error {
	if source == "" {
		return unix.EINVAL
	}
	from, err := t.FS().Resolve(t, vfs.Path{Name: source})
	if err != nil {
		return err
	}
	return operation(from)
}

func mountNew(t *kernel.Task, at vfs.Location, typeName string, own vfs.Options, common vfs.MountOptions) error {
	kind, err := t.Kernel().VFS().FilesystemType(typeName)
	if err != nil {
		return err
	}
	fs, err := kind.Create(t, own)
	if err != nil {
		return err
	}
	return t.MountNamespace().Mount(at, fs, common)
}

func unmount(t *kernel.Task, target guest.Path, flags vfs.UnmountFlags) (int, error) {
	if flags&^(unix.MNT_FORCE|unix.MNT_DETACH|unix.MNT_EXPIRE|unix.UMOUNT_NOFOLLOW) != 0 {
		return 0, unix.EINVAL
	}
	path, err := pathAt(t, unix.AT_FDCWD, target, 0)
	if err != nil {
		return 0, err
	}
	return 0, t.MountNamespace().Unmount(t, t.FS(), path, flags, t.Kernel().Contexts)
}

func pivotRoot(t *kernel.Task, newRoot, putOld guest.Path) (int, error) {
	ns := t.MountNamespace()
	if err := ns.CheckPrivilege(t); err != nil {
		return 0, err
	}
	var places [2]vfs.Location
	for i, name := range [...]guest.Path{newRoot, putOld} {
		at, err := locateAt(t, unix.AT_FDCWD, name, 0)
		if err != nil {
			return 0, err
		}
		if places[i] = at; !at.Type().IsDir() {
			return 0, unix.ENOTDIR
		}
	}
	return 0, ns.PivotRoot(t.FS(), places[0], places[1], t.Kernel().Contexts)
}

// filesystemTypes is sysfs(2), whose other arguments depend on the first.
func filesystemTypes(t *kernel.Task, option int32, first, second guest.Addr) (int, error) {
	const indexOfName, nameAtIndex, count = 1, 2, 3
	types := t.Kernel().VFS().FilesystemTypes()
	switch index := int(uint32(first)); {
	case option == indexOfName:
		name, err := guest.Path(first).Load(t)
		if err != nil {
			return 0, err
		}
		if i := slices.IndexFunc(types, func(kind vfs.FilesystemType) bool { return kind.Name == name }); i >= 0 {
			return i, nil
		}
	case option == nameAtIndex && index < len(types):
		_, err := t.CopyOut(second, []byte(types[index].Name+"\x00"))
		return 0, err
	case option == count:
		return len(types), nil
	}
	return 0, unix.EINVAL
}

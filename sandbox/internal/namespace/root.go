package namespace

import (
	"cmp"
	"fmt"

	"golang.org/x/sys/unix"
)

// MountProc makes /proc show this process's PID namespace. Its mount namespace is its own.
func MountProc() error {
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc for the container's PID namespace: %w", err)
	}
	return nil
}

// A Mount is a place in a container's files.
type Mount struct {
	Path string
	// Source is the host's path. It is empty for what only the Sentry has.
	Source   string
	ReadOnly bool
}

// inert keeps the guest's files from being run, or opened as devices, on the host.
const inert = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOEXEC

// BecomeContainer replaces the files of this process's own mount namespace with
// the host's side of a container's, the first of which is its root. An engine
// that copies a file into that namespace would otherwise write it to the host's
// root. The guest can write these files, so the process must open no path afterwards.
func BecomeContainer(mounts []Mount) error {
	root, err := mounts[0].open()
	if err == nil {
		defer unix.Close(root)
		err = unix.MoveMount(root, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return fmt.Errorf("show the host the container's root: %w", err)
	}
	for _, m := range mounts[1:] {
		if err := m.attach(root); err != nil {
			return fmt.Errorf("show the host the container's %s: %w", m.Path, err)
		}
	}
	if err = unix.Fchdir(root); err == nil {
		err = unix.PivotRoot(".", ".")
	}
	if err == nil {
		err = unix.Unmount(".", unix.MNT_DETACH)
	}
	if err != nil {
		return fmt.Errorf("enter the container's root: %w", err)
	}
	return nil
}

// open returns a mount that is attached nowhere. What only the Sentry has is empty
// and read-only, so that a copy into it fails and is not lost.
func (m Mount) open() (tree int, err error) {
	attr := unix.MountAttr{Attr_set: inert}
	if m.ReadOnly || m.Source == "" {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if m.Source != "" {
		tree, err = unix.OpenTree(unix.AT_FDCWD, m.Source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	} else {
		tree, err = emptyFolder()
	}
	if err != nil {
		return -1, err
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); err != nil {
		unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

func emptyFolder() (int, error) {
	fs, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(fs)
	if err := unix.FsconfigCreate(fs); err != nil {
		return -1, err
	}
	return unix.Fsmount(fs, unix.FSMOUNT_CLOEXEC, 0)
}

// attach skips a mount whose place only the Sentry has.
func (m Mount) attach(root int) error {
	point, err := unix.Openat2(root, m.Path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS})
	if err != nil {
		return nil
	}
	defer unix.Close(point)
	tree, err := m.open()
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	var above, below unix.Stat_t
	if err := cmp.Or(unix.Fstat(tree, &above), unix.Fstat(point, &below)); err != nil {
		return err
	} else if (above.Mode&unix.S_IFMT == unix.S_IFDIR) != (below.Mode&unix.S_IFMT == unix.S_IFDIR) {
		return nil
	}
	return unix.MoveMount(tree, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

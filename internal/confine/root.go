// Package confine takes away what a process was left with after execve in new
// namespaces: the host's files, its capabilities and, with Landlock, all files but
// a few. It is not an API.
//
// The steps cover every thread, in a binary built with or without cgo.
package confine

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// EmptyRoot replaces the whole mount namespace with one empty, read-only
// directory. Other processes of the namespace move there too, if their root and
// their current directory are the old root. It needs CAP_SYS_ADMIN, and a mount
// namespace that was made together with a user namespace, so that no mount
// propagates to the host.
func EmptyRoot() error {
	// Any folder would do as the mount point. This one is sure to exist.
	const point = "/proc"
	const flags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := unix.Mount("empty", point, "tmpfs", flags, "mode=0555"); err != nil {
		return fmt.Errorf("mount an empty root: %w", err)
	}
	if err := unix.Chdir(point); err != nil {
		return fmt.Errorf("enter the empty root: %w", err)
	}
	// This stacks the old root on the new one, from where it can be detached.
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the host's root: %w", err)
	}
	return nil
}

// Package vfs is the one view of all files: the path walker, the name cache,
// mounts, permissions, locks, open files and descriptor tables. It is not an API.
//
// The VFS owns the walk and every check that Linux makes above a filesystem. A
// filesystem answers for one name at a time (inode.go). A file never sleeps: it
// reports EAGAIN, and its readiness through Pollable (fileops.go). Both interfaces are
// small, and the VFS finds each optional extra by a type assertion.
//
// References are counted only where the guest can see the release: on a File, an
// FDTable and a MountNamespace. A Location and an Inode are left to the collector.
//
// docs/locks.md has the lock order.
package vfs

package vfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// Permission is a set of rights, with the values of R_OK, W_OK and X_OK.
type Permission uint32

// The rights. To execute a directory is to search it.
const (
	MayExecute Permission = 1 << iota
	MayWrite
	MayRead
)

func (p Permission) String() string {
	if p == 0 {
		return "F_OK"
	}
	return guest.Names{
		{unix.R_OK, "R_OK"}, {unix.W_OK, "W_OK"}, {unix.X_OK, "X_OK"},
	}.Flags(uint64(p))
}

// CheckAccess returns unix.EACCES unless a file's mode or its access control list,
// or a capability, gives creds all of want.
func CheckAccess(creds *auth.Credentials, file Access, want Permission) error {
	granted := Permission(file.Mode)
	switch {
	case want&MayWrite != 0 && file.Flags&Immutable != 0:
		return unix.EPERM
	case creds.FSUID == file.UID:
		granted >>= 6
	case file.ACLs != nil && file.ACLs.access != nil && file.Mode&0o070 != 0:
		granted = file.ACLs.access.grants(creds, file, want)
	case creds.InGroup(file.GID):
		granted >>= 3
	}
	if want&^granted == 0 {
		return nil
	}
	isDir := file.Mode.IsDir()
	if (want == MayRead || isDir && want&MayWrite == 0) && creds.CanOver(unix.CAP_DAC_READ_SEARCH, file.UID, file.GID) {
		return nil
	}
	if (isDir || want&MayExecute == 0 || file.Mode&0o111 != 0) && creds.CanOver(unix.CAP_DAC_OVERRIDE, file.UID, file.GID) {
		return nil
	}
	return unix.EACCES
}

// Check is CheckAccess with the restrictions of l's mount.
func (l Location) Check(creds *auth.Credentials, want Permission) error {
	if want&MayExecute != 0 && l.Type().IsRegular() && l.MountFlags().Has(NoExec) {
		return unix.EACCES
	}
	if want&MayWrite != 0 && !l.Type().isSpecial() {
		if err := l.checkWritable(); err != nil {
			return err
		}
	}
	return CheckAccess(creds, l.Inode().Access(), want)
}

// isSpecial reports whether writing to such a file leaves its filesystem alone.
func (m Mode) isSpecial() bool { return !m.IsRegular() && !m.IsDir() && !m.isSymlink() }

func (m Mode) isSymlink() bool { return m.Type() == unix.S_IFLNK }

func checkSearch(creds *auth.Credentials, dir Location) error {
	if dir.node.dir == nil {
		return unix.ENOTDIR
	}
	return CheckAccess(creds, dir.Inode().Access(), MayExecute)
}

func actsAsOwner(creds *auth.Credentials, file Access) bool {
	return creds.FSUID == file.UID || creds.CanHere(unix.CAP_FOWNER) && creds.UserNamespace.MapsUID(file.UID)
}

// keepsSetGID reports whether creds may have the set-group-ID bit on a file.
func keepsSetGID(creds *auth.Credentials, file Access) bool {
	return creds.InGroup(file.GID) || creds.CanOver(unix.CAP_FSETID, file.UID, file.GID)
}

// checkAdd decides whether a name may be added to dir.
func checkAdd(creds *auth.Credentials, dir *node) error {
	return CheckAccess(creds, dir.inode.Access(), MayWrite|MayExecute)
}

// checkRemove decides whether victim's name may be taken from dir, by an
// operation that expects a directory or expects anything else.
func checkRemove(creds *auth.Credentials, dir, victim *node, wantDir bool) error {
	folder := dir.inode.Access()
	if err := CheckAccess(creds, folder, MayWrite|MayExecute); err != nil {
		return err
	}
	switch {
	case (folder.Flags|victim.inode.Access().Flags)&protecting != 0:
		return unix.EPERM
	case folder.Mode&unix.S_ISVTX != 0 && creds.FSUID != folder.UID && !actsAsOwner(creds, victim.inode.Access()):
		return unix.EPERM
	case wantDir && !victim.kind.IsDir():
		return unix.ENOTDIR
	case !wantDir && victim.kind.IsDir():
		return unix.EISDIR
	}
	return nil
}

// checkFollow is Linux's fs.protected_symlinks: in a directory like /tmp, only
// the caller's and the directory owner's links are followed.
func checkFollow(creds *auth.Credentials, dir, link *node) error {
	const shared = unix.S_ISVTX | unix.S_IWOTH
	folder := dir.inode.Access()
	if folder.Mode&shared != shared {
		return nil
	}
	if owner := link.inode.Access().UID; owner != creds.FSUID && owner != folder.UID {
		return unix.EACCES
	}
	return nil
}

// checkLink is Linux's fs.protected_hardlinks: another's file may be linked only
// if it is a plain one that the caller can read and write.
func checkLink(creds *auth.Credentials, file Access) error {
	plain := file.Mode.IsRegular() && file.Mode&unix.S_ISUID == 0 && !file.Mode.runsAsGroup()
	if file.Flags&protecting == 0 && (actsAsOwner(creds, file) || plain && CheckAccess(creds, file, MayRead|MayWrite) == nil) {
		return nil
	}
	return unix.EPERM
}

func (m Mode) runsAsGroup() bool {
	const both = unix.S_ISGID | unix.S_IXGRP
	return m&both == both
}

// withoutPrivileges is a file's permissions after creds has changed its contents
// or its owner.
func withoutPrivileges(creds *auth.Credentials, file Access) Mode {
	mode := file.Mode.Permissions() &^ unix.S_ISUID
	if mode.runsAsGroup() || !keepsSetGID(creds, file) {
		mode &^= unix.S_ISGID
	}
	return mode
}

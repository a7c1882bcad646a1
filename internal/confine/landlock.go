package confine

import (
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Tree is a folder with all that is beneath it, or one file.
type Tree struct {
	FD       int
	Writable bool
}

// Rights is all that a process keeps.
type Rights struct {
	// Capabilities are each below 32.
	Capabilities []uintptr

	// Trees are the files that it may open and change, and TCP lets it bind and connect.
	// It may never run a file, control a device or reach an abstract socket.
	Trees []Tree
	TCP   bool
}

// Restrict cuts every thread down to some rights, in a process such as DropCapabilities
// needs that still has CAP_SYS_ADMIN. All but the capabilities is for Landlock, and holds
// as far as the host has that.
func Restrict(rights Rights) error {
	ruleset, err := rights.ruleset(LandlockVersion())
	if err != nil {
		return fmt.Errorf("make a Landlock ruleset: %w", err)
	}
	if ruleset != noRuleset {
		defer unix.Close(ruleset)
	}
	return restrictThreads(ruleset, rights.Capabilities)
}

// LandlockVersion is that of the host's interface, or 0 if Restrict can make no use of it.
// The first version, before Linux 5.19, forbids every move to another folder.
func LandlockVersion() int {
	version, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < 2 {
		return 0
	}
	return int(version)
}

const noRuleset = -1

// Sets of Landlock's rights to files.
const (
	reading  = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	contents = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE

	// Devices are left to seccomp, since the right to make one is also the right to rename one.
	never = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
)

// handled is what a version of Landlock can forbid, of what no process here needs. Signals
// are left to the PID namespace: each thread gets a domain of its own, and they signal each other.
func (r Rights) handled(version int) unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{Access_fs: unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1}
	if version >= 3 {
		attr.Access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if version >= 4 && !r.TCP {
		attr.Access_net = unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	if version >= 5 {
		attr.Access_fs |= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if version >= 6 {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	return attr
}

func (r Rights) ruleset(version int) (int, error) {
	if version == 0 || slices.ContainsFunc(r.Trees, Tree.isOnEcryptfs) {
		return noRuleset, nil
	}
	attr := r.handled(version)
	fd, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return noRuleset, errno
	}
	for _, tree := range r.Trees {
		if err := allow(fd, tree, attr.Access_fs); err != nil {
			unix.Close(int(fd))
			return noRuleset, err
		}
	}
	return int(fd), nil
}

// isOnEcryptfs is for a tree that no rule can open up. eCryptfs opens the encrypted files
// with the caller's rights, and they lie elsewhere.
func (t Tree) isOnEcryptfs() bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(t.FD, &fs) == nil && fs.Type == unix.ECRYPTFS_SUPER_MAGIC
}

func allow(ruleset uintptr, tree Tree, handled uint64) error {
	var stat unix.Stat_t
	if err := unix.Fstat(tree.FD, &stat); err != nil {
		return err
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: handled &^ never, Parent_fd: int32(tree.FD)}
	if !tree.Writable {
		rule.Allowed_access &= reading
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rule.Allowed_access &= contents
	}
	_, _, errno := unix.RawSyscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	// EBADFD is for a file that Landlock never forbids, such as a namespace.
	if errno != 0 && errno != unix.EBADFD {
		return errno
	}
	return nil
}

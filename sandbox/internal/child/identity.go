package child

import (
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// nobody is the user and the group that own nothing on the host.
const nobody = 65534

// Unprivileged returns the attributes of a process that is PID 1 of new
// namespaces of every kind, and is not the host's root. Inside them it has the
// one capability that it needs to give up the host's files.
func Unprivileged() (syscall.SysProcAttr, error) {
	attr := syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS |
			unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN},
	}
	uid, gid := os.Geteuid(), os.Getegid()
	if alias, err := rootIsAlias(); uid == 0 && err != nil {
		return attr, err
	} else if uid == 0 && !alias {
		uid, gid = nobody, nobody
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		setgroups, _ := os.ReadFile("/proc/self/setgroups")
		attr.GidMappingsEnableSetgroups = string(setgroups) != "deny\n"
	}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: gid, Size: 1}}
	return attr, nil
}

// rootIsAlias reports whether this process's user namespace has no nobody, and a
// root who is an ordinary user outside it, as under `unshare -r`. It fails if
// there is no safe user at all.
func rootIsAlias() (bool, error) {
	text, err := os.ReadFile("/proc/self/uid_map")
	if err != nil {
		return false, fmt.Errorf("%w; mount /proc, and use a kernel that has user namespaces", err)
	}
	alias := false
	for line := range strings.Lines(string(text)) {
		var first, outside, count uint64
		if _, err := fmt.Sscan(line, &first, &outside, &count); err != nil {
			return false, fmt.Errorf("/proc/self/uid_map: %w", err)
		}
		if first <= nobody && nobody < first+count {
			return false, nil
		}
		alias = alias || first == 0 && outside != 0
	}
	if !alias {
		return false, fmt.Errorf("it may not run as the host's root, and this user namespace has no user %d; map one, or run as an ordinary user", nobody)
	}
	return true, nil
}

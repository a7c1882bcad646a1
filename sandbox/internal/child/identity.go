package child

import (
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
func Unprivileged() syscall.SysProcAttr {
	attr := syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNS |
			unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN},
	}
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 && !rootIsAlias() {
		uid, gid = nobody, nobody
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		setgroups, _ := os.ReadFile("/proc/self/setgroups")
		attr.GidMappingsEnableSetgroups = string(setgroups) != "deny\n"
	}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: nobody, HostID: gid, Size: 1}}
	return attr
}

// rootIsAlias reports whether this process's user namespace has one user alone,
// who is an ordinary user outside it. `unshare -r` makes such a namespace.
func rootIsAlias() bool {
	text, _ := os.ReadFile("/proc/self/uid_map")
	ids := strings.Fields(string(text))
	return len(ids) == 3 && ids[1] != "0" && ids[2] == "1"
}

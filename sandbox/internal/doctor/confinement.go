package doctor

import (
	"fmt"
	"strings"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
)

const needProc = "mount /proc"

func (h Host) kernel() Finding {
	release := h.read("/proc/sys/kernel/osrelease")
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil {
		return problem("/proc does not give the kernel's release", needProc)
	}
	before := func(a, b int) bool { return major < a || major == a && minor < b }
	switch {
	case before(5, 15):
		return problem("Linux "+release+" is too old", "use Linux 5.15 or later")
	case before(6, 6):
		return warning("Linux "+release+" cannot wake the Sentry on a guest's own core, so syscalls are slower", "use Linux 6.6 or later")
	}
	return fine("Linux %s", release)
}

func (h Host) namespaces() Finding {
	for _, kind := range []string{"user", "pid", "mnt", "net", "ipc", "uts"} {
		name := "user.max_" + kind + "_namespaces"
		switch most, found := h.sysctl(name); {
		case !found:
			return problem("there is no setting "+name, needProc+", and use a kernel that has user namespaces")
		case most == 0:
			return problem(name+" is 0", bySysctl(name, 16384))
		}
	}
	const debian = "kernel.unprivileged_userns_clone"
	if allowed, found := h.sysctl(debian); found && allowed == 0 && h.UID != 0 {
		return problem("only root may make a user namespace", "run as root; or "+bySysctl(debian, 1))
	}
	return fine("the settings allow user namespaces")
}

func (h Host) appArmor() Finding {
	const name = "kernel.apparmor_restrict_unprivileged_userns"
	switch restricted, _ := h.sysctl(name); {
	case restricted == 0:
		return fine("it does not restrict user namespaces")
	case h.UID == 0:
		return fine("it restricts user namespaces, but not root's")
	case strings.HasPrefix(h.read("/proc/self/attr/apparmor/current"), "redoubt ("):
		return fine("it restricts user namespaces, but Redoubt's profile allows them")
	}
	return problem("it denies an ordinary user's programs their capabilities in a user namespace",
		child.ProfileRemedy+"; run as root; or "+bySysctl(name, 0))
}

func (h Host) yama() Finding {
	const name = "kernel.yama.ptrace_scope"
	scope, found := h.sysctl(name)
	detail := fmt.Sprintf("%s is %d, which keeps the Sentry from its guests' memory", name, scope)
	switch {
	case !found:
		return fine("it is not in use")
	case scope == 2:
		return problem(detail, "use --platform=kvm; or "+bySysctl(name, 1))
	case scope > 2:
		return problem(detail, "use --platform=kvm; or set it to 1 in /etc/sysctl.d and reboot, since it cannot be lowered from 3")
	}
	return fine("%s is %d", name, scope)
}

func (h Host) seccomp() Finding {
	const actions = "/proc/sys/kernel/seccomp/actions_avail"
	switch {
	case h.read(actions) == "":
		return problem("the kernel has no seccomp filters", "use a kernel built with CONFIG_SECCOMP_FILTER")
	case !h.lists(actions, "user_notif"):
		return problem("the kernel's seccomp has no notifications", "use Linux 5.15 or later")
	case strings.Contains(h.read("/proc/self/status"), "\nSeccomp:\t2"):
		return warning("this process is under a filter already, which may refuse what a sandbox needs",
			"if sandboxes fail, run outside the container or service that set it, or relax its profile")
	}
	return fine("filters and notifications are available")
}

func (h Host) landlock() Finding {
	if h.Landlock == 0 {
		return warning("it is missing or too old, so the gofer and the broker have one layer of confinement fewer",
			"use Linux 5.19 or later, with landlock in the boot parameter lsm=, and no filter that refuses it")
	}
	return fine("version %d", h.Landlock)
}

// Package hostview decides what a program under `redoubt do` sees of the host, and
// puts a container's files under a policy. It is not an API.
//
// Under `do` the guest's root is empty but for the system's folders, the current one,
// and the paths that were added. The first two are exported read-only, beneath an
// overlay that takes the writes. What is kept from the guest is kept by the gofer,
// so the Sentry cannot read it either. An image takes the place of the system's folders.
package hostview

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const hostname = "redoubt"

// ttyGroup owns terminals on every common distribution.
const ttyGroup = 5

// systemFolders hold the installed programs, on hosts that have them.
const systemFolders = "/usr /etc /opt /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store"

// A View is a sandbox for one command.
type View struct {
	Config boot.Container
	Files  gofer.Config

	// Dir is the host's current folder.
	Dir string

	// Notices tell the user of what the guest does not see, though it might be expected to.
	Notices []string

	plan
	links []string // outside the shares, but leading into them

	image *imageFiles // nil unless the root is one
}

// New describes a sandbox that runs args as the current user. dir, which has no
// symlinks, is the current folder.
func New(args []string, dir string, files policy.Files) (*View, error) {
	v := newView(dir, files)
	v.Config.Root = boot.Mount{Kind: boot.Tmpfs, Path: "/", Mode: 0o755, NoSUID: true}
	v.addSystem()
	v.addHostname()
	v.addScratch()
	start, err := v.addPaths(files)
	if err != nil {
		return nil, err
	}
	v.Config.Process = v.process(args, start, v.addHome())
	return v, nil
}

// newView has the kernel's filesystems, and no root.
func newView(dir string, files policy.Files) *View {
	v := &View{Dir: dir}
	v.plan = plan{guest: &v.Config, files: &v.Files, user: currentUser()}
	v.standIn.Caller = gofer.Owner{UID: uint32(v.user.uid), GID: uint32(v.user.gid)}
	v.standIn.Guest = v.standIn.Caller
	v.rules = hostRules(v.user, files)
	v.Config = boot.Container{
		Hostname: hostname,
		Mounts: []boot.Mount{
			{Kind: boot.Proc, Path: "/proc", NoSUID: true, NoDev: true, NoExec: true},
			{Kind: boot.Sysfs, Path: "/sys", ReadOnly: true, NoSUID: true, NoDev: true, NoExec: true},
			{Kind: boot.Tmpfs, Path: "/dev", Mode: 0o755, NoSUID: true},
			{Kind: boot.Devpts, Path: "/dev/pts", Mode: 0o620, UID: auth.NoUID, GID: ttyGroup, PtmxMode: 0o666, NoSUID: true, NoExec: true},
			{Kind: boot.Tmpfs, Path: "/dev/shm", Mode: 0o1777, NoSUID: true, NoDev: true},
		},
	}
	return v
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return policy.Within(path, folder) })
}

// export shows a host folder at its own path, and throws the guest's changes away. Nobody
// named it, so the home folders in it are hidden.
func (v *View) export(folder string, system bool) boot.Mount {
	real := folder
	if strings.Count(folder, "/") > 1 && system {
		real, _, _ = resolve(folder)
	}
	e := gofer.Export{HostPath: real, ReadOnly: true, PublicOnly: system, Rules: narrowed(v.rules, real)}
	if s := v.enclosing(real); s == nil || !s.added {
		for _, home := range v.user.homes {
			if home != real && policy.Within(home, real) {
				e.Rules.Private = append(e.Rules.Private, home)
			}
		}
	}
	m := v.share(e, false)
	m.Path, m.ThrowAway, m.Installed = folder, true, system
	if real != folder {
		v.shares, v.links = v.shares[:len(v.shares)-1], append(v.links, folder)
	}
	return m
}

func (v *View) add(path string, mode vfs.Mode, data string) {
	v.Config.Nodes = append(v.Config.Nodes, boot.Node{Path: path, Mode: mode, Data: data})
}

// addOwned adds an empty folder that belongs to the guest's user, or gives that user one that is there.
func (v *View) addOwned(path string, permissions vfs.Mode) {
	v.Config.Nodes = append(v.Config.Nodes, boot.Node{
		Path: path, Mode: unix.S_IFDIR | permissions, UID: auth.UID(v.standIn.Guest.UID), GID: auth.GID(v.standIn.Guest.GID),
	})
}

func (v *View) addSystem() {
	for folder := range strings.FieldsSeq(systemFolders) {
		if target, err := os.Readlink(folder); err == nil {
			v.add(folder, unix.S_IFLNK|0o777, target)
			v.links = append(v.links, folder)
		} else if info, err := os.Stat(folder); err == nil && info.IsDir() && v.rules.Judge(folder, true).Denied() == "" {
			v.Config.Mounts = append(v.Config.Mounts, v.export(folder, true))
		}
	}
}

// addHostname replaces two files that describe a network which the guest is not on.
func (v *View) addHostname() {
	v.add("/etc/hostname", unix.S_IFREG|0o644, hostname+"\n")
	v.add("/etc/hosts", unix.S_IFREG|0o644, "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t"+hostname+"\n")
}

func (v *View) addScratch() {
	for _, path := range []string{"/tmp", "/var/tmp", "/run/lock"} {
		v.add(path, unix.S_IFDIR|0o1777, "")
	}
	for _, path := range []string{"/home", "/var/cache", "/var/lib", "/var/log"} {
		v.add(path, unix.S_IFDIR|0o755, "")
	}
	v.add("/var/run", unix.S_IFLNK|0o777, "/run")
	v.add("/var/lock", unix.S_IFLNK|0o777, "/run/lock")
}

// addPaths adds the paths that were asked for and the current folder, each on top of
// those that enclose it. It returns the folder in which the guest starts.
func (v *View) addPaths(files policy.Files) (start string, err error) {
	wanted, hidden, err := v.additions(files)
	if err != nil {
		return "", err
	}
	for _, a := range hidden {
		v.withholds(a.typed, "a --hide rule covers it")
	}
	reached := func(path string) bool {
		return withinAny(path, v.links) || v.enclosing(path) != nil || v.showsDir(path) ||
			slices.ContainsFunc(wanted, func(a addition) bool { return policy.Within(path, a.real) })
	}
	for _, a := range wanted {
		if start == "" && len(a.real) > len(v.Dir) {
			start = v.addCurrentFolder(wanted)
		}
		// The guest follows the links that it can see. The first other stands for the path.
		alias := ""
		if i := slices.IndexFunc(a.links, func(l link) bool { return !reached(l.at) }); i >= 0 {
			alias = filepath.Join(a.links[i].at, a.links[i].rest)
		}
		if err := v.addPath(a, alias); err != nil {
			return "", err
		}
	}
	if start == "" {
		start = v.addCurrentFolder(wanted)
	}
	for _, a := range wanted {
		for _, l := range a.links {
			if s := v.enclosing(l.at); s != nil && v.place(s, l.at, false).Denied() == audit.Credential {
				v.cover(l.at)
			}
		}
	}
	return start, nil
}

func (v *View) addPath(a addition, alias string) error {
	if a.fileType == unix.S_IFSOCK {
		v.Files.HostSockets = gofer.OpenSockets // All others are hidden.
	}
	// A system folder keeps its overlay, which has the sandbox's own /etc/hosts.
	if s := v.enclosing(a.real); s != nil && s.path == a.real && !a.writable && alias == "" && v.Files.Exports[s.export].PublicOnly {
		v.Files.Exports[s.export].PublicOnly = false
		return nil
	}
	return v.plan.add(a, alias)
}

// showsDir reports whether a path is in the current folder, and that will be shown.
func (v *View) showsDir(path string) bool {
	return v.Dir != "/" && policy.Within(path, v.Dir) && !isKernels(v.Dir) && v.objection() == ""
}

// objection is why the current folder is not shown, or "".
func (v *View) objection() string {
	denied, s := v.rules.Judge(v.Dir, true).Denied(), v.enclosing(v.Dir)
	if s != nil && s.added {
		denied = v.place(s, v.Dir, true).Denied()
	} else if isHome(v.Dir, v.user) {
		return "it is a home folder; run from a folder inside it"
	}
	switch {
	case denied == audit.Hidden:
		return "a --hide rule covers it"
	case denied == audit.Reserved:
		return "it is Redoubt's own"
	case denied != "":
		return "it holds credentials"
	case unix.Access(v.Dir, unix.X_OK) != nil:
		return "you have no permission to reach it"
	case v.image != nil && s == nil:
		return v.image.objection(v.Dir)
	}
	return ""
}

// addCurrentFolder returns the folder in which the guest starts.
func (v *View) addCurrentFolder(wanted []addition) string {
	if v.image != nil {
		if start, settled := v.addFolderToImage(); settled {
			return start
		}
	}
	s := v.enclosing(v.Dir)
	switch objection := v.objection(); {
	case v.Dir == "/":
		// The guest's own root has all of the host's that it may see.
	case isKernels(v.Dir):
		v.withholds(v.Dir, "it belongs to the host's kernel, so the program starts in /")
		return "/"
	case objection != "":
		v.withholds(v.Dir, objection)
		v.emptyCurrentFolder(wanted)
	case s != nil && s.added && (s.path == v.Dir || !v.Files.Exports[s.export].ReadOnly):
		// It is as --read or --write has it.
	default:
		// Standing in one of the system's own folders does not open its secrets.
		system := strings.Fields(systemFolders + " /var /var/lib /run /boot")
		workspace := v.export(v.Dir, policy.Within(v.Dir, "/etc") || slices.Contains(system, v.Dir))
		v.Config.Workspace = &workspace
	}
	return v.Dir
}

func (v *View) withholds(path, reason string) {
	v.Notices = append(v.Notices, fmt.Sprintf("the sandbox does not see the files in %s: %s", path, reason))
}

// emptyCurrentFolder puts an empty folder in the current one's place.
func (v *View) emptyCurrentFolder(wanted []addition) {
	if slices.ContainsFunc(wanted, func(a addition) bool { return policy.Within(a.real, v.Dir) || policy.Within(a.typed, v.Dir) }) {
		// Making their mount points would count as the guest's changes.
		if v.enclosing(v.Dir) == nil {
			v.addOwned(v.Dir, 0o755)
		}
		return
	}
	v.cover(v.Dir)
	v.Config.Workspace = &boot.Mount{
		Kind: boot.Tmpfs, Path: v.Dir, Mode: 0o755, UID: auth.UID(v.standIn.Guest.UID), GID: auth.GID(v.standIn.Guest.GID),
		ThrowAway: true, NoSUID: true, NoDev: true,
	}
}

// addHome returns the path of the guest's home folder, which starts empty unless it was added.
func (v *View) addHome() string {
	home := v.user.home
	s := v.enclosing(home)
	if s != nil && s.added {
		return home
	}
	if home == "" || s != nil || withinAny(home, append(strings.Fields("/proc /sys /dev"), v.links...)) ||
		v.Config.Workspace != nil && policy.Within(home, v.Dir) {
		// Programs keep caches there, which must not count as writes to the current folder.
		for _, home = range []string{"/home/redoubt", "/run/home", "/dev/shm/home"} {
			if v.enclosing(home) == nil && (v.Config.Workspace == nil || !policy.Within(home, v.Dir)) {
				break
			}
		}
	}
	v.addOwned(home, 0o700)
	// The folders between it and what is mounted in it are the user's as well.
	for _, m := range append(slices.Clone(v.Config.Added), boot.Mount{Path: v.Dir}) {
		for parent := filepath.Dir(m.Path); parent != home && policy.Within(parent, home); parent = filepath.Dir(parent) {
			v.addOwned(parent, 0o755)
		}
	}
	return home
}

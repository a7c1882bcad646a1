// Package hostview decides what a program under `redoubt do` sees of the host.
// It is not an API.
//
// The guest's root is empty but for the system's folders and the current one.
// Each is exported read-only, beneath an overlay that takes the writes. What is
// kept from the guest is kept by the gofer, so the Sentry cannot read it either.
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
	Config  boot.Container
	Exports []gofer.Export

	// Dir is the host's current folder. If the guest does not see it, Withheld
	// says why.
	Dir, Withheld string

	user    user
	private []string // host paths that the guest must not see
	shown   []string // host folders that it does see, and links to them
}

// New describes a sandbox that runs args as the current user, in the current folder.
func New(args []string, files policy.Files) (*View, error) {
	dir, err := unix.Getwd()
	if err != nil {
		return nil, fmt.Errorf("find the current folder: %w; change to one that exists", err)
	}
	v := &View{Dir: dir, user: currentUser()}
	v.private = privatePaths(v.user)
	v.Config = boot.Container{
		Hostname: hostname,
		Root:     boot.Mount{Kind: boot.Tmpfs, Path: "/", Mode: 0o755, NoSUID: true},
		Mounts: []boot.Mount{
			{Kind: boot.Proc, Path: "/proc", NoSUID: true, NoDev: true, NoExec: true},
			{Kind: boot.Sysfs, Path: "/sys", ReadOnly: true, NoSUID: true, NoDev: true, NoExec: true},
			{Kind: boot.Tmpfs, Path: "/dev", Mode: 0o755, NoSUID: true},
			{Kind: boot.Devpts, Path: "/dev/pts", Mode: 0o620, UID: auth.NoUID, GID: ttyGroup, PtmxMode: 0o666, NoSUID: true, NoExec: true},
			{Kind: boot.Tmpfs, Path: "/dev/shm", Mode: 0o1777, NoSUID: true, NoDev: true},
		},
	}
	v.addSystem()
	v.addScratch()
	start := v.addCurrentFolder()
	v.Config.Process = v.process(args, start, v.addHome())
	return v, nil
}

// within reports whether path is folder, or lies beneath it. Both are clean.
func within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return within(path, folder) })
}

// export shows a host folder at its own path.
func (v *View) export(folder string, system bool) boot.Mount {
	e := gofer.Export{HostPath: folder, ReadOnly: true, PublicOnly: system}
	for _, path := range v.private {
		if rest, ok := strings.CutPrefix(path, folder+"/"); ok {
			e.Hide = append(e.Hide, rest)
		}
	}
	v.Exports, v.shown = append(v.Exports, e), append(v.shown, folder)
	return boot.Mount{Kind: boot.Bind, Path: folder, Export: len(v.Exports) - 1, ThrowAway: true, Installed: system, NoSUID: true, NoDev: true}
}

func (v *View) add(path string, mode vfs.Mode, data string) {
	v.Config.Nodes = append(v.Config.Nodes, boot.Node{Path: path, Mode: mode, Data: data})
}

// addOwned adds an empty folder that belongs to the user.
func (v *View) addOwned(path string, permissions vfs.Mode) {
	v.Config.Nodes = append(v.Config.Nodes, boot.Node{
		Path: path, Mode: unix.S_IFDIR | permissions, UID: auth.UID(v.user.uid), GID: auth.GID(v.user.gid),
	})
}

func (v *View) addSystem() {
	for folder := range strings.FieldsSeq(systemFolders) {
		if target, err := os.Readlink(folder); err == nil {
			v.add(folder, unix.S_IFLNK|0o777, target)
			v.shown = append(v.shown, folder)
		} else if info, err := os.Stat(folder); err == nil && info.IsDir() {
			v.Config.Mounts = append(v.Config.Mounts, v.export(folder, true))
		}
	}
	// The host's versions of these describe a network that the guest is not on.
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

// addCurrentFolder returns the folder in which the guest starts.
func (v *View) addCurrentFolder() string {
	switch {
	case v.Dir == "/":
		// The guest's own root has all of the host's that it may see.
	case withinAny(v.Dir, []string{"/proc", "/sys", "/dev"}) && !within(v.Dir, "/dev/shm"):
		v.Withheld = "it belongs to the host's kernel, so the program starts in /"
		return "/"
	case isHome(v.Dir, v.user):
		v.withhold("it is a home folder; run from a folder inside it")
	case slices.ContainsFunc(v.private, func(path string) bool { return within(v.Dir, path) && !isHome(path, v.user) }):
		v.withhold("it holds credentials")
	case unix.Access(v.Dir, unix.X_OK) != nil:
		v.withhold("you have no permission to reach it")
	default:
		// Standing in one of the system's own folders does not open its secrets.
		system := strings.Fields(systemFolders + " /var /var/lib /run /boot")
		workspace := v.export(v.Dir, within(v.Dir, "/etc") || slices.Contains(system, v.Dir))
		v.Config.Workspace = &workspace
	}
	return v.Dir
}

// withhold puts an empty folder in the current one's place.
func (v *View) withhold(reason string) {
	v.Withheld = reason
	v.Config.Workspace = &boot.Mount{
		Kind: boot.Tmpfs, Path: v.Dir, Mode: 0o755, UID: auth.UID(v.user.uid), GID: auth.GID(v.user.gid),
		ThrowAway: true, NoSUID: true, NoDev: true,
	}
}

// addHome returns the path of the guest's home folder, which starts empty.
func (v *View) addHome() string {
	home := v.user.home
	covered := append(strings.Fields("/proc /sys /dev"), v.shown...)
	if home == "" || withinAny(home, covered) || v.Config.Workspace != nil && within(home, v.Dir) {
		// Programs keep caches there, which must not count as writes to the current folder.
		for _, home = range []string{"/home/redoubt", "/run/home"} {
			if !within(home, v.Dir) {
				break
			}
		}
	}
	v.addOwned(home, 0o700)
	// The folders between the two are the user's as well.
	for parent := filepath.Dir(v.Dir); parent != home && within(parent, home); parent = filepath.Dir(parent) {
		v.addOwned(parent, 0o755)
	}
	return home
}

package exposure

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// A Warning is something that a sandbox should probably not be given.
type Warning struct {
	Kind WarningKind `json:"kind"`
	Text string      `json:"text"`
}

// A WarningKind is for programs to tell warnings apart.
type WarningKind string

// The kinds of warning.
const (
	BroadMount   WarningKind = "broad-mount"
	Secret       WarningKind = "secret"
	EngineSocket WarningKind = "engine-socket"
	OpenNetwork  WarningKind = "open-network"
	LocalNetwork WarningKind = "local-network"
)

// The search of an export for credentials is bounded.
const (
	maxDepth = 4
	maxNames = 20_000
	maxFound = 10
)

const (
	// privateFolders hold the files of many programs or people, and programFolders what the host runs.
	privateFolders = "/ /home /root /etc /var /var/lib /var/log /run /tmp /var/tmp /boot /dev /sys /srv /mnt /media"
	programFolders = "/usr /opt /bin /sbin /lib /lib64 /etc /boot"

	engineSockets = `/run/docker.sock /run/containerd/containerd.sock /run/podman/podman.sock /run/crio/crio.sock /run/buildkit/buildkitd.sock
		/run/k3s/containerd/containerd.sock /run/libvirt/libvirt-sock /var/lib/lxd/unix.socket /var/lib/incus/unix.socket`

	secretWords = "TOKEN SECRET PASSWORD PASSWD PASSPHRASE CREDENTIAL CREDENTIALS KEY APIKEY PAT"
)

func (r *Report) warn(kind WarningKind, format string, args ...any) {
	if w := (Warning{kind, fmt.Sprintf(format, args...)}); !slices.Contains(r.Warnings, w) {
		r.Warnings = append(r.Warnings, w)
	}
}

// realPath returns "" for a path that does not exist.
func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil && path != "" {
		return real
	}
	return ""
}

func (r *Report) checkBreadth(e gofer.Export, home string) {
	path := e.HostPath
	holdsPrograms := slices.ContainsFunc(strings.Fields(programFolders), func(folder string) bool {
		return policy.Within(folder, path) || folder != "/opt" && policy.Within(path, folder)
	})
	broad := slices.Contains(strings.Fields(privateFolders), path) || filepath.Dir(path) == "/home" || home != "" && policy.Within(home, path)
	switch {
	case !e.ReadOnly && (broad || holdsPrograms):
		r.warn(BroadMount, "%s can be written, so the guest can leave code that the host will run; share a smaller folder", path)
	case broad && !e.PublicOnly:
		r.warn(BroadMount, "all of %s can be read; share a smaller folder", path)
	}
}

// checkContents tries the usual places, and then searches. A root filesystem is an
// image's, and is not searched.
func (r *Report) checkContents(e gofer.Export, home string, isRoot, canConnect bool) {
	if e.PublicOnly {
		return
	}
	top, found := e.Rules.Top(e.HostPath), 0
	shown := func(path string, isDir bool) bool {
		return policy.Within(path, e.HostPath) && top.Walk(strings.TrimPrefix(path[len(e.HostPath):], "/"), isDir).Denied() == ""
	}
	private := strings.Fields(policy.SystemSecrets)
	for name := range strings.FieldsSeq(policy.HomeSecrets) {
		if home != "" {
			private = append(private, filepath.Join(home, name))
		}
	}
	credentials := policy.FileRules{Credentials: true, Private: private}
	// inspect reports whether there is more to find beneath a path.
	inspect := func(path string, mode fs.FileMode) (descend bool) {
		switch {
		case !shown(path, mode.IsDir()) || mode&fs.ModeSymlink != 0:
		case mode&fs.ModeSocket != 0:
			if isEngineSocket(path) && canConnect {
				r.warn(EngineSocket, "the guest can connect to %s, and so start a container that has the whole host", path)
			} else if isEngineSocket(path) && !e.Rules.Credentials {
				r.warn(EngineSocket, "%s is shared, and only the lack of --host-uds keeps the guest from it", path)
			}
		case credentials.Judge(path, mode.IsDir()).Denied() != "":
			if found++; found <= maxFound {
				r.warn(Secret, "%s can be read, and may hold credentials", path)
			}
		default:
			return mode.IsDir()
		}
		return false
	}
	places := slices.Concat(private, strings.Fields(engineSockets))
	if runtime := os.Getenv("XDG_RUNTIME_DIR"); runtime != "" {
		places = append(places, runtime+"/docker.sock", runtime+"/podman/podman.sock")
	}
	for _, path := range places {
		if info, err := os.Stat(path); err == nil && realPath(path) != "" {
			inspect(realPath(path), info.Mode())
		}
	}
	if info, err := os.Stat(e.HostPath); err == nil && inspect(e.HostPath, info.Mode()) && !isRoot {
		search(e.HostPath, inspect)
	}
}

// search goes a level at a time, so that one large folder does not use up the bound for the rest.
func search(top string, inspect func(string, fs.FileMode) bool) {
	level, left := []string{top}, maxNames
	for range maxDepth {
		var next []string
		for _, path := range level {
			folder, err := os.Open(path)
			if err != nil {
				continue // Nor could the gofer of this user read it.
			}
			entries, _ := folder.ReadDir(min(left, maxNames/4))
			folder.Close()
			slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
			for _, entry := range entries {
				if child := filepath.Join(path, entry.Name()); inspect(child, entry.Type()) {
					next = append(next, child)
				}
			}
			if left -= len(entries); left <= 0 {
				return
			}
		}
		level = next
	}
}

func isEngineSocket(path string) bool {
	return slices.ContainsFunc(strings.Fields(engineSockets), func(known string) bool { return filepath.Base(known) == filepath.Base(path) })
}

func (r *Report) checkEnvironment(env []string, secrets []policy.Secret) {
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if slices.ContainsFunc(secrets, func(s policy.Secret) bool { return s.Variable == name }) {
			continue // A placeholder takes its place.
		}
		r.Env = append(r.Env, name)
		// Many images name the public key that signed their sources in GPG_KEY.
		words := strings.Split(strings.ToUpper(name), "_")
		if value != "" && name != "GPG_KEY" && slices.Contains(strings.Fields(secretWords), words[len(words)-1]) {
			r.warn(Secret, "the guest can read the variable %s; as a secret, it would see only a placeholder", name)
		} else if hasPassword(value) {
			r.warn(Secret, "the guest can read the variable %s, which holds a URL with a password", name)
		}
	}
}

func hasPassword(url string) bool {
	_, rest, _ := strings.Cut(url, "://")
	authority, _, _ := strings.Cut(rest, "/")
	user, _, named := strings.Cut(authority, "@")
	return named && strings.Contains(user, ":")
}

func (r *Report) checkNetwork(n *policy.Network) {
	const isLocal = "on this machine or its network, where services may trust whoever connects"
	if r.Network.Open {
		r.warn(OpenNetwork, "the guest can send what it reads to any host; give a --policy with allow-host, or --network=none")
	}
	for _, rule := range n.Hosts() {
		if rule.IsOpen() {
			r.warn(OpenNetwork, "%s takes in hosts that anybody can run, so the guest can send what it reads there", rule)
		} else if rule.IsLocalhost() || rule.Addresses.IsValid() && policy.Own(nil).IsPrivate(rule.Addresses.Addr()) {
			r.warn(LocalNetwork, "%s is %s", rule, isLocal)
		}
	}
	for _, pin := range n.Pins {
		switch {
		case !policy.Own(nil).IsPrivate(pin.Address):
		case n.AllowsName(pin.Name, 0):
			r.warn(LocalNetwork, "%s leads to every port of %s; allow it with a port", pin.Name, pin.Address)
		case n.MayLookUp(pin.Name):
			r.warn(LocalNetwork, "%s leads to %s, %s", pin.Name, pin.Address, isLocal)
		}
	}
}

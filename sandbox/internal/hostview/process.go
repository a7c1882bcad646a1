package hostview

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// containerCapabilities are those that Docker gives root by default.
const containerCapabilities auth.CapSet = 1<<unix.CAP_AUDIT_WRITE | 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE |
	1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID | 1<<unix.CAP_KILL | 1<<unix.CAP_MKNOD | 1<<unix.CAP_NET_BIND_SERVICE |
	1<<unix.CAP_NET_RAW | 1<<unix.CAP_SETFCAP | 1<<unix.CAP_SETGID | 1<<unix.CAP_SETPCAP | 1<<unix.CAP_SETUID |
	1<<unix.CAP_SYS_CHROOT

// keptVariables say how to show text and time, and nothing about the user.
const keptVariables = `TERM COLORTERM NO_COLOR TZ LANG LANGUAGE LC_ALL LC_ADDRESS LC_COLLATE LC_CTYPE LC_IDENTIFICATION
	LC_MEASUREMENT LC_MESSAGES LC_MONETARY LC_NAME LC_NUMERIC LC_PAPER LC_TELEPHONE LC_TIME`

// credentials takes sorted groups.
func credentials(uid auth.UID, gid auth.GID, groups []auth.GID) auth.Credentials {
	creds := auth.New(uid, gid)
	creds.Groups, creds.Bounding = groups, containerCapabilities
	if uid == 0 {
		creds.Permitted, creds.Effective = containerCapabilities, containerCapabilities
	}
	return *creds
}

func (v *View) process(args []string, dir, home string) boot.Process {
	var groups []auth.GID
	own, _ := os.Getgroups()
	for _, gid := range own {
		groups = append(groups, auth.GID(gid))
	}
	slices.Sort(groups)
	creds := credentials(auth.UID(v.user.uid), auth.GID(v.user.gid), groups)

	env := []string{"PATH=" + v.searchPath(os.Getenv("PATH")), "HOME=" + home, "PWD=" + dir}
	if v.user.name != "" {
		env = append(env, "USER="+v.user.name, "LOGNAME="+v.user.name)
	}
	for name := range strings.FieldsSeq(keptVariables) {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}

	return boot.Process{Args: args, Env: env, Dir: dir, Umask: umask(), Credentials: creds}
}

// umask is this process's. The syscall reads it only by setting it, which other threads would feel.
func umask() vfs.Mode {
	mask := vfs.Mode(0o022)
	status, _ := os.ReadFile("/proc/self/status") // Without /proc no sandbox starts.
	_, rest, _ := strings.Cut(string(status), "\nUmask:")
	_, _ = fmt.Sscanf(rest, "%o", &mask)
	return mask
}

// searchPath keeps those of the user's folders that the guest can see, in
// order, and adds the standard ones.
func (v *View) searchPath(host string) string {
	var folders []string
	for _, folder := range filepath.SplitList(host) {
		if folder = filepath.Clean(folder); v.Shows(folder) && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	for _, folder := range filepath.SplitList(boot.StandardPath) {
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return strings.Join(folders, ":")
}

// Shows reports whether the guest has the host's file at a clean, absolute path.
func (v *View) Shows(path string) bool {
	if withinAny(path, v.links) {
		return true
	}
	s := v.enclosing(path)
	return s != nil && v.place(s, path, true).Denied() == ""
}

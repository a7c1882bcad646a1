package hostview

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A user is who runs the command.
type user struct {
	uid, gid int
	name     string
	home     string   // $HOME, or the account's; empty if there is no real one
	homes    []string // this user's home folders and other people's, with symlinks resolved
}

// currentUser reads /etc/passwd itself, because asking libc costs more than the
// rest of start-up. Accounts from a directory service are covered by isHome.
func currentUser() user {
	const firstPerson = 1000
	u := user{uid: os.Getuid(), gid: os.Getgid(), name: os.Getenv("USER")}
	u.home = u.addHome(os.Getenv("HOME"))
	u.addHome("/root")
	accounts, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(accounts)) {
		fields := strings.Split(line, ":")
		if len(fields) != 7 {
			continue
		}
		switch uid, err := strconv.Atoi(fields[2]); {
		case err == nil && uid == u.uid:
			u.name = fields[0]
			if home := u.addHome(fields[5]); u.home == "" {
				u.home = home
			}
		case uid >= firstPerson && !strings.HasSuffix(strings.TrimSpace(fields[6]), "/nologin"):
			u.addHome(fields[5])
		}
	}
	return u
}

// addHome returns the real path of a home folder. Service accounts name the
// root, or a shared folder, for lack of a home: for those it returns "".
func (u *user) addHome(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	path = filepath.Clean(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if slices.Contains(strings.Fields(systemFolders+" / /usr/bin /usr/sbin /tmp /var/tmp /dev /dev/null"), path) {
		return ""
	}
	if !slices.Contains(u.homes, path) {
		u.homes = append(u.homes, path)
	}
	return path
}

// isHome reports whether a folder is somebody's home, or the folder of them all.
func isHome(folder string, u user) bool {
	return folder == "/home" || filepath.Dir(folder) == "/home" || slices.Contains(u.homes, folder)
}

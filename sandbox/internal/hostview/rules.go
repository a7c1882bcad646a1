package hostview

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/policy"
)

// hostRules returns the rules that hold in every export, with their symlinks followed.
func hostRules(u user, files policy.Files) policy.FileRules {
	rules := policy.FileRules{Credentials: true, Private: strings.Fields(policy.SystemSecrets)}
	for _, home := range u.homes {
		for secret := range strings.FieldsSeq(policy.HomeSecrets) {
			// A user's own may well be links into a folder of dot-files.
			if path := home + "/" + secret; home == u.home && unix.Access(path, unix.F_OK) == nil {
				rules.Private = append(rules.Private, spellings(path)...)
			} else {
				rules.Private = append(rules.Private, path)
			}
		}
	}
	// Besides logins, this file names the credential helper that a pull runs on the host.
	if folder := os.Getenv("DOCKER_CONFIG"); folder != "" {
		if path, err := filepath.Abs(filepath.Join(folder, "config.json")); err == nil {
			rules.Private = append(rules.Private, spellings(path)...)
		}
	}
	for _, path := range slices.Concat(files.Reserved, ownFolders(u)) {
		rules.Reserved = append(rules.Reserved, spellings(path)...)
	}
	for _, glob := range files.Hide {
		prefix, _ := glob.Split()
		for _, path := range spellings(prefix) {
			if glob := glob.Beneath(path); glob != "/" {
				rules.Hide = append(rules.Hide, glob)
			}
		}
	}
	return rules
}

// ownFolders are where Redoubt may keep this user's containers, workspaces and images, in
// this run or another. Whoever writes there steers what Redoubt does on the host.
func ownFolders(u user) []string {
	folders := []string{"/run/redoubt", "/tmp/redoubt-" + strconv.Itoa(os.Geteuid())}
	for _, variable := range []string{"XDG_RUNTIME_DIR", "XDG_STATE_HOME", "XDG_CACHE_HOME"} {
		if folder := os.Getenv(variable); filepath.IsAbs(folder) {
			folders = append(folders, filepath.Join(folder, "redoubt"))
		}
	}
	homes := u.homes
	if home := os.Getenv("HOME"); filepath.IsAbs(home) && !slices.Contains(homes, home) {
		homes = append(slices.Clone(homes), home)
	}
	for _, home := range homes {
		folders = append(folders, filepath.Join(home, ".local/state/redoubt"), filepath.Join(home, ".cache/redoubt"))
	}
	return folders
}

// narrowed leaves out the paths that have no bearing on a folder.
func narrowed(rules policy.FileRules, folder string) policy.FileRules {
	bearing := func(paths []string) (kept []string) {
		for _, path := range paths {
			if policy.Within(path, folder) || policy.Within(folder, path) {
				kept = append(kept, path)
			}
		}
		return kept
	}
	rules.Private, rules.Reserved = bearing(rules.Private), bearing(rules.Reserved)
	return rules
}

package hostview

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// In the system's folders the guest can read only what every user of the host
// can. These are hidden as well, whatever their modes: they are the usual places
// of password hashes, private keys, and tokens for package registries.
const systemSecrets = `/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/security/opasswd
	/etc/ssh/ssh_host_dsa_key /etc/ssh/ssh_host_ecdsa_key /etc/ssh/ssh_host_ed25519_key /etc/ssh/ssh_host_rsa_key
	/etc/ssl/private /etc/pki/tls/private /etc/letsencrypt /etc/krb5.keytab /etc/wireguard /etc/openvpn
	/etc/NetworkManager/system-connections /etc/wpa_supplicant /etc/kubernetes /etc/rancher /etc/docker
	/etc/credstore /etc/credstore.encrypted /etc/environment /etc/apt/auth.conf /etc/apt/auth.conf.d
	/etc/pip.conf /etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc /run/secrets /run/credentials /run/user`

// userSecrets matter when the current folder is in a home folder's dot-folders.
const userSecrets = `.ssh .gnupg .aws .azure .kube .docker .password-store .mozilla .cargo/credentials.toml
	.config/gcloud .config/gh .config/git/credentials .config/containers/auth.json
	.config/google-chrome .config/chromium .local/share/keyrings`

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

// privatePaths lists what no export may show.
func privatePaths(u user) []string {
	paths := append(strings.Fields(systemSecrets), u.homes...)
	for _, home := range u.homes {
		for secret := range strings.FieldsSeq(userSecrets) {
			paths = append(paths, home+"/"+secret)
		}
	}
	return paths
}

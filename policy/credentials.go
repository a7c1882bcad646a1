package policy

import (
	"slices"
	"strings"
)

// SystemSecrets are the usual places of password hashes, private keys, and tokens
// for package registries. They are hidden whatever their modes.
const SystemSecrets = `/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/security/opasswd
	/etc/ssh/ssh_host_dsa_key /etc/ssh/ssh_host_ecdsa_key /etc/ssh/ssh_host_ed25519_key /etc/ssh/ssh_host_rsa_key
	/etc/ssl/private /etc/pki/tls/private /etc/letsencrypt /etc/krb5.keytab /etc/wireguard /etc/openvpn
	/etc/NetworkManager/system-connections /etc/wpa_supplicant /etc/kubernetes /etc/rancher /etc/docker
	/etc/credstore /etc/credstore.encrypted /etc/environment /etc/apt/auth.conf /etc/apt/auth.conf.d
	/etc/pip.conf /etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc /run/secrets /run/credentials /run/user`

// HomeSecrets are hidden in a home folder, and so is what they are links to. Some
// are ordinary names in a project, as .docker is.
const HomeSecrets = `.ssh .gnupg .aws .azure .kube .docker .password-store .mozilla .thunderbird .netrc .git-credentials
	.npmrc .pypirc .cargo/credentials.toml .config/gcloud .config/gh .config/git/credentials .config/containers/auth.json
	.config/google-chrome .config/chromium .local/share/keyrings .m2/settings.xml .gradle/gradle.properties
	.bash_history .zsh_history`

// credentials are hidden at any depth, in any letter case.
var credentials = [...]string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".oci", ".password-store", ".mozilla",
	".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".s3cfg", ".boto", ".vault-token",
	".envrc", ".dockercfg", ".docker/config.json", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
	".terraform.d/credentials.tfrc.json", ".claude/.credentials.json", ".codex/auth.json", ".cache/huggingface/token",
	".config/gcloud", ".config/gh", ".config/glab-cli", ".config/op", ".config/rclone", ".config/sops",
	".config/git/credentials", ".config/containers/auth.json", ".config/google-chrome", ".config/chromium",
	".local/share/keyrings",
}

// findCredential looks for a path of lower-case names among credentials.
func findCredential(names string) (found, onTheWay bool) {
	for _, c := range &credentials {
		if rest, ok := strings.CutPrefix(c, names); ok {
			found, onTheWay = found || rest == "", onTheWay || strings.HasPrefix(rest, "/")
		}
	}
	return found, onTheWay
}

// isEnvFile reports whether a file's name is that of settings with real values in
// them. A folder named .env is a Python virtualenv.
func isEnvFile(name string) bool {
	suffix, ok := strings.CutPrefix(name, ".env")
	if !ok || suffix != "" && suffix[0] != '.' {
		return false
	}
	for word := range strings.SplitSeq(suffix, ".") {
		if slices.Contains([]string{"example", "sample", "template", "tmpl", "tpl", "dist", "default", "defaults", "schema"}, word) {
			return false
		}
	}
	return true
}

func isPrivateKey(name string) bool {
	return slices.Contains([]string{"id_rsa", "id_dsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"}, name)
}

// holdsPackages reports whether a folder is one that published packages are unpacked
// in. Some come with a .env or an .npmrc, and must still install.
func holdsPackages(name string) bool { return name == "node_modules" || name == "site-packages" }

// folded is a name as a filesystem that ignores case sees it. Going through upper
// case also takes in the likes of the long s.
func folded(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return r > 'z' || 'A' <= r && r <= 'Z' }) {
		return name
	}
	return strings.ToLower(strings.ToUpper(name))
}

package network

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/netstack/inspect"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// The guest's files. They are beneath /dev because that is a tmpfs in nearly every
// container, so that their mount point is not left in an image.
const (
	trustFolder   = "/dev/redoubt"
	authorityFile = trustFolder + "/authority.pem"
	rootsFile     = trustFolder + "/roots.pem"
)

// SetVariables gives a process the placeholders of secrets, and makes it trust the
// authority. It fails if the process would get a value by other means.
func SetVariables(rules policy.Network, p *boot.Process) error {
	if len(rules.Secrets) == 0 {
		return nil
	}
	set := func(name, value string) { p.SetEnv(name + "=" + value) }
	// The first serves OpenSSL and Go. The others' programs bring roots of their own.
	for name := range strings.FieldsSeq("SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE PIP_CERT") {
		set(name, rootsFile)
	}
	set("NODE_EXTRA_CA_CERTS", authorityFile)
	for _, s := range rules.Secrets {
		set(s.Variable, s.Placeholder())
	}
	for _, s := range rules.Secrets {
		value := os.Getenv(s.Variable)
		holds := func(text string) bool { return strings.Contains(text, value) }
		// A short value, or one such as "secret", may be in any text.
		if len(value) < inspect.MinValue || holds(s.Placeholder()+rootsFile+authorityFile) {
			continue
		} else if slices.ContainsFunc(p.Args, holds) {
			return fmt.Errorf("secret %s: its value is in the command's arguments; let the guest expand it, as in sh -c '... $%[1]s'", s.Variable)
		} else if at := slices.IndexFunc(p.Env, holds); at >= 0 {
			name, _, _ := strings.Cut(strings.ReplaceAll(p.Env[at], value, "..."), "=")
			return fmt.Errorf("secret %s: its value is also in the guest's variable %s; leave that out, or make it a secret too", s.Variable, name)
		}
	}
	return nil
}

// WithoutSecrets returns this process's environment, for another of the host's that it starts.
func WithoutSecrets(rules policy.Network) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc(rules.Secrets, func(s policy.Secret) bool { return strings.HasPrefix(variable, s.Variable+"=") })
	})
}

func readSecrets(rules []policy.Secret) (secrets []inspect.Secret, err error) {
	for _, s := range rules {
		if slices.ContainsFunc(secrets, func(old inspect.Secret) bool { return old.Variable == s.Variable }) {
			continue
		}
		value := inspect.Value(os.Getenv(s.Variable))
		if value == "" && slices.ContainsFunc(os.Environ(), func(v string) bool { return strings.HasSuffix(v, "="+s.Variable) }) {
			return nil, fmt.Errorf("a secret for %v names no variable that is set, but the value of one; leave out the $", s.Host)
		} else if value == "" {
			return nil, fmt.Errorf("secret %s: the variable is not set; export it for redoubt", s.Variable)
		} else if err := value.Check(); err != nil {
			return nil, fmt.Errorf("secret %s: %w", s.Variable, err)
		}
		secrets = append(secrets, inspect.Secret{Variable: s.Variable, Placeholder: s.Placeholder(), Value: value})
	}
	return secrets, nil
}

func addTrust(guest *boot.Container, authority string, roots []byte) {
	const mode = unix.S_IFREG | 0o644
	all := authority + string(roots)
	guest.Nodes = append(guest.Nodes, boot.Node{Path: authorityFile, Mode: mode, Data: authority}, boot.Node{Path: rootsFile, Mode: mode, Data: all})
	// This is for programs that heed no variable, or are started with none.
	if system := systemRoots(); isHostsCopy(guest, system) {
		guest.Nodes = append(guest.Nodes, boot.Node{Path: system, Mode: mode, Data: all})
	}
	guest.Mounts = append(guest.Mounts, boot.Mount{Kind: boot.Tmpfs, Path: trustFolder, Mode: 0o755, ReadOnly: true, NoSUID: true, NoDev: true, NoExec: true})
}

package engines

import (
	"os/exec"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// ordinary has the account that testdata/furnish.sh adds, and no subordinate IDs.
var ordinary = harness.User{UID: 54321, GID: 54321}

func asOrdinaryUser(t *testing.T) func(*exec.Cmd) {
	home := ordinary.Folder(t)
	// This must be short, since sockets are made in it.
	runtime := "/run/" + newName()
	attempt(t, nil, "install", "-d", "-m", "700", "-o", "ordinary", runtime).output(t)
	return func(cmd *exec.Cmd) {
		cmd.SysProcAttr, cmd.Dir = ordinary.Attributes(), home
		cmd.Env = append(cmd.Environ(), "HOME="+home, "XDG_RUNTIME_DIR="+runtime)
	}
}

func TestRootlessHasANetwork(t *testing.T) {
	long(t)
	t.Parallel()
	user := asOrdinaryUser(t)
	bundle := ordinary.Folder(t)
	attempt(t, user, "sh", "-ec", `cd "$0"; cp -r "$1" rootfs; "$2" spec --rootless
		sed -i -e 's/"terminal": true/"terminal": false/' -e 's|"sh"|"wget", "-qO-", "'"$3"'"|' config.json`,
		bundle, imageRoot(), installed, hostServer(t)).output(t)
	equal(t, "the host's page", attempt(t, user, installed, "run", "--bundle", bundle, newName()).output(t), "from the host")
}

func TestRootlessPodman(t *testing.T) {
	long(t)
	t.Parallel()
	use(t, "podman")
	user := asOrdinaryUser(t)
	podman := func(args ...string) string {
		t.Helper()
		return attempt(t, user, append([]string{"podman", "--storage-driver=vfs", "--cgroup-manager=cgroupfs"}, args...)...).output(t)
	}
	podman("load", "--input", imageArchive())
	networks := []string{"host"}
	if attempt(t, user, "sh", "-c", "command -v slirp4netns && test -w /dev/net/tun").status == 0 {
		networks = append(networks, "slirp4netns")
	}
	for _, network := range networks {
		name := newName()
		podman("run", "--detach", "--pull=never", "--name", name, "--network", network, image)
		equal(t, "with "+network, podman("exec", name, "sh", "-c", "id -u >/made; cat /made; wget -qO- "+hostServer(t)), "0\nfrom the host")
		podman("rm", "--force", name)
	}
}

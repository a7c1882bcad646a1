package engines

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/confine"
)

const containerdSocket = "/run/containerd/containerd.sock"

var daemons struct {
	sync.Mutex
	running []*exec.Cmd
}

// startDaemon starts a server, and waits for a command that uses it to succeed.
func startDaemon(server []string, ready ...string) error {
	log, err := os.Create(filepath.Join(scratch, server[0]+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(server[0], server[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	daemons.Lock()
	daemons.running = append(daemons.running, cmd)
	daemons.Unlock()
	if complaints := waitUntilNone(func() []string {
		if err := setUp(ready...); err != nil {
			return []string{err.Error()}
		}
		return nil
	}); complaints != nil {
		return fmt.Errorf("%s did not start: %s\n%s", server[0], complaints[0], readFile(log.Name()))
	}
	return nil
}

func stopDaemons() {
	for _, cmd := range slices.Backward(daemons.running) {
		_ = cmd.Process.Signal(unix.SIGTERM)
		_ = cmd.Wait()
	}
}

func setUp(args ...string) error {
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%q: %w\n%s", args, err, out)
	}
	return nil
}

func cgroupDriver() string {
	if *systemd {
		return "systemd"
	}
	return "cgroupfs"
}

// canLowerOOMScores says whether the engines have CAP_SYS_RESOURCE, which some hosts withhold from root.
func canLowerOOMScores() bool { return confine.HasCapabilities(unix.CAP_SYS_RESOURCE) }

var startContainerd = sync.OnceValue(func() error {
	// The only false in each file is its choice of cgroup driver.
	shipped := func(name string) string {
		return strings.Replace(readFile("../../deploy/"+name), "false", fmt.Sprint(*systemd), 1)
	}
	if err := os.WriteFile("/etc/containerd/runsc.toml", []byte(shipped("runsc.toml")), 0o644); err != nil {
		return err
	}
	config := shipped("containerd.toml") + fmt.Sprintf(`
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = %q
		restrict_oom_score_adj = %t
		disable_hugetlb_controller = true
		disable_apparmor = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "/usr/lib/cni"
		[plugins."io.containerd.internal.v1.opt"]
		path = "/var/lib/containerd/opt"
		# On a slow machine the default passes, and containerd then takes a pod's PID to be 0.
		[timeouts]
		"io.containerd.timeout.task.state" = "%v"`, image, !canLowerOOMScores(), *patience)
	if err := os.WriteFile("/etc/containerd/config.toml", []byte(config), 0o644); err != nil {
		return err
	}
	return startDaemon([]string{"containerd"}, "ctr", "--namespace", "k8s.io", "images", "import", imageArchive())
})

var startDocker = sync.OnceValue(func() error {
	server := []string{"dockerd", "--containerd", containerdSocket, "--default-runtime", "redoubt", "--storage-driver", "overlay2",
		"--cgroup-parent", cgroupParent, "--exec-opt", "native.cgroupdriver=" + cgroupDriver()}
	var err error
	if underRunc() {
		server = append(server, "--add-runtime", "redoubt="+installed)
	} else {
		err = errors.Join(setUp(installed, "install"), os.WriteFile("/etc/docker/policy.toml", []byte(fencedPolicy), 0o644),
			setUp(installed, "install", "--runtime", "fenced", "--", "--policy", "/etc/docker/policy.toml"))
	}
	if err := errors.Join(err, startContainerd()); err != nil {
		return err
	}
	return startDaemon(server, "docker", "load", "--input", imageArchive())
})

var startPodman = sync.OnceValue(func() error {
	// Podman's default resource limits may be above the hard ones here.
	config := fmt.Appendf(nil, `
		[containers]
		default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
		log_driver = "k8s-file"
		[network]
		network_backend = "netavark"
		[engine]
		runtime = "redoubt"
		cgroup_manager = %q
		events_logger = "file"
		lock_type = "file"`, cgroupDriver())
	if err := os.WriteFile("/etc/containers/containers.conf.d/tests.conf", config, 0o644); err != nil {
		return err
	}
	return setUp("podman", "load", "--input", imageArchive())
})

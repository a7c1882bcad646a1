// Package engines tests Redoubt under real Docker, Podman and containerd.
//
// The tests run in namespaces of their own. There the network is loopback and
// what the engines add, and /etc, /run, /var/lib and /usr/local/bin are private,
// so the engines run with their default paths and the files in deploy/ are used as
// they are. When the tests end, so does every process that they started.
package engines

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

var (
	all         = flag.Bool("all", false, "run every test, not only the short part")
	runtimePath = flag.String("runtime", "", "the `path` of the runtime to test, such as runc's; by default Redoubt is built")
	shimPath    = flag.String("shim", "", "the `path` of gVisor's shim, to run pods under it too")
	systemd     = flag.Bool("systemd", false, "have the host's systemd make the cgroups; this shares its PID namespace, so use a disposable machine")
	patience    = flag.Duration("patience", defaultPatience, "how long any one step may take")
)

const (
	// installed is where the runtime under test is, whichever it is.
	installed = "/usr/local/bin/redoubt"

	// These tell the tests that they are in their namespaces.
	scratchVariable = "REDOUBT_ENGINES_SCRATCH"
	cgroupVariable  = "REDOUBT_ENGINES_CGROUP"
)

var (
	// scratch is a tmpfs that every user can search.
	scratch = os.Getenv(scratchVariable)
	// cgroupParent holds the cgroup of every container.
	cgroupParent = os.Getenv(cgroupVariable)
	// lacking says why this machine cannot run the tests.
	lacking string
)

func TestMain(m *testing.M) {
	flag.Parse()
	var err error
	switch lacking = whatIsLacking(); {
	case lacking != "":
		os.Exit(m.Run())
	case scratch == "":
		err = isolate()
	default:
		if err = furnish(); err == nil {
			err = runTests(m)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "engines:", err)
		os.Exit(1)
	}
}

func whatIsLacking() string {
	if os.Geteuid() != 0 {
		return "the engines need root"
	}
	for _, tool := range []string{"dockerd", "containerd", "podman", "runc", "busybox", "tini", "iptables", "ip", "gcc"} {
		if _, err := exec.LookPath(tool); err != nil {
			return tool + " is not installed"
		}
	}
	return ""
}

// short starts a test that always runs.
func short(t *testing.T) {
	t.Helper()
	if lacking != "" {
		harness.Lacking(t, lacking)
	}
}

// long starts a test that runs only with -all.
func long(t *testing.T) {
	t.Helper()
	if !*all {
		t.Skip("make test-engines runs this")
	}
	short(t)
}

// underRunc says that the tests themselves are being checked.
func underRunc() bool { return filepath.Base(*runtimePath) == "runc" }

// isolate builds the runtime, and runs this program again in new namespaces.
func isolate() error {
	folder, err := os.MkdirTemp("", "redoubt-engines-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	args := os.Args
	if *runtimePath == "" {
		binary, err := harness.InstallRedoubt(folder)
		if err != nil {
			return err
		}
		args = append(args, "-runtime="+binary)
	}
	private := filepath.Join(folder, "private")
	if err := errors.Join(os.Chmod(folder, 0o755), os.Mkdir(private, 0o755)); err != nil {
		return err
	}
	parent := "/redoubt-engines-" + strconv.Itoa(os.Getpid())
	namespaces := uintptr(unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWPID)
	if *systemd {
		parent, namespaces = "engines.slice", namespaces&^unix.CLONE_NEWPID
	}

	// tini reaps the engines' orphans. It is killed if this thread ends.
	runtime.LockOSThread()
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM)
	defer stop()
	cmd := exec.CommandContext(ctx, "tini", append([]string{"-s", "--"}, args...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = []string{
		"PATH=/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/bin:" + os.Getenv("PATH"), "HOME=" + private, "TMPDIR=" + private, "CI=" + os.Getenv("CI"),
		"DOCKER_BUILDKIT=0", scratchVariable + "=" + private, cgroupVariable + "=" + parent,
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces, Pdeathsig: unix.SIGKILL}
	err = cmd.Run()
	if !*systemd {
		for _, folder := range slices.Backward(cgroupsBeneath(parent)) {
			err = errors.Join(err, os.Remove(folder))
		}
	}
	return err
}

// cgroupsBeneath lists a cgroup and its descendants in every hierarchy, parents first.
func cgroupsBeneath(name string) (folders []string) {
	hierarchies, _ := filepath.Glob("/sys/fs/cgroup/*")
	for _, hierarchy := range append(hierarchies, "/sys/fs/cgroup") {
		if _, err := os.Readlink(hierarchy); err == nil {
			continue
		}
		_ = filepath.WalkDir(filepath.Join(hierarchy, name), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				folders = append(folders, path)
			}
			return nil
		})
	}
	return folders
}

// furnish makes the private folders, and installs the runtime and the image.
func furnish() error {
	if *systemd {
		// This is how the engines and the runtime reach it.
		_ = os.Setenv("KEEP", "/run/systemd /run/dbus")
	}
	cmd := exec.Command("sh", "testdata/furnish.sh", scratch, *runtimePath, *shimPath)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("set up the namespaces: %w\n%s", err, out)
	}
	return writeImage()
}

func runTests(m *testing.M) error {
	status := m.Run()
	left := waitUntilNone(leftovers)
	stopDaemons()
	switch {
	case status != 0:
		return errors.New("a test failed")
	case len(left) > 0:
		return fmt.Errorf("the tests' containers left behind:\n%s", strings.Join(left, "\n"))
	}
	return nil
}

// leftovers lists the processes, state and cgroups of all containers.
func leftovers() (left []string) {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range commands {
		text, _ := os.ReadFile(path)
		if program, _, _ := strings.Cut(string(text), "\x00"); strings.HasPrefix(filepath.Base(program), "redoubt") {
			left = append(left, fmt.Sprintf("process %s: %q", filepath.Dir(path), text))
		}
	}
	for _, root := range []string{"/run/redoubt", "/run/runc", "/run/docker/runtime-runc/*", "/run/containerd/run*c/*"} {
		states, _ := filepath.Glob(root + "/*")
		left = append(left, states...)
	}
	for _, folder := range cgroupsBeneath(cgroupParent) {
		// The engines name a container's cgroup after its ID, which has 64 digits.
		if len(filepath.Base(folder)) >= 64 {
			left = append(left, folder)
		}
	}
	return left
}

package docs

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// machineName is the name under which the test binary is a machine's first process.
const machineName = "docs-machine"

// A machine is what a new reader has: an account, sudo, a small project and an installed
// redoubt. It has mount, PID and network namespaces of its own, and sees the host's system
// folders through overlays, so nothing that an example does outlasts it or leaves it.
type machine struct {
	init     *exec.Cmd
	keyboard io.Writer
	statuses *bufio.Reader
	// folder is where the machine and the test exchange files.
	folder string
}

// startMachine gives the reader the repository to clone only if one of the blocks needs it.
func startMachine(t *testing.T, blocks ...block) *machine {
	t.Helper()
	if os.Getuid() != 0 {
		harness.Lacking(t, "making a machine for the examples takes root")
	}
	for _, tool := range []string{"sudo", "cc", "make", "git", "curl"} {
		harness.SystemTool(t, tool)
	}
	harness.Tool(t, "ip")
	goFolders, err := exec.Command("go", "env", "GOROOT", "GOMODCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	goRoot, modules, _ := strings.Cut(strings.TrimSpace(string(goFolders)), "\n")
	checkout := ""
	if slices.ContainsFunc(blocks, func(b block) bool { return b.marks.checkout }) {
		if checkout, err = filepath.Abs(repository); err != nil {
			t.Fatal(err)
		}
	}

	m := &machine{folder: t.TempDir(), init: exec.Command("/proc/self/exe")}
	m.init.Args, m.init.Stderr = []string{machineName}, os.Stderr
	m.init.Env = []string{
		"PATH=" + os.Getenv("PATH"), "FOLDER=" + m.folder, "REDOUBT=" + harness.Redoubt(t),
		"GO=" + goRoot, "MODULES=" + modules, "CACHE=" + *buildCache, "CHECKOUT=" + checkout,
	}
	m.init.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS, Unshareflags: unix.CLONE_NEWNS}
	m.keyboard, _ = m.init.StdinPipe()
	statuses, _ := m.init.StdoutPipe()
	m.statuses = bufio.NewReader(statuses)
	if err := m.init.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = m.init.Process.Kill()
		_ = m.init.Wait() // It was killed.
	})
	if output, status, err := m.run(". /mnt/profile"); err != nil || status != 0 {
		t.Fatalf("the machine did not start: %v: %s", err, output)
	}
	return m
}

// run types a command. Its output has both streams.
func (m *machine) run(command string) (output string, status int, err error) {
	hangLimit := 2 * time.Minute
	if *slow {
		hangLimit = 20 * time.Minute
	}
	defer time.AfterFunc(hangLimit, func() { _ = m.init.Process.Kill() }).Stop()
	fmt.Fprintf(m.keyboard, "{ %s\n} </dev/null >>/mnt/exchange/output 2>&1; echo $?\n", command)
	if _, err = fmt.Fscanln(m.statuses, &status); err != nil {
		err = fmt.Errorf("the shell ended, or was killed after %v: %w", hangLimit, err)
	}
	// What the command left running keeps the old file.
	path := filepath.Join(m.folder, "output")
	text, readErr := os.ReadFile(path)
	return string(text), status, errors.Join(err, readErr, os.Remove(path))
}

// runMachine is the first process. It ends with the reader's shell, and takes all others with it.
func runMachine() {
	if os.Getpid() != 1 {
		log.Fatal("a machine needs namespaces of its own")
	}
	if out, err := exec.Command("sh", "-eu", "testdata/machine").CombinedOutput(); err != nil {
		log.Fatalf("testdata/machine: %v: %s", err, out)
	}
	if err := errors.Join(os.Chdir("/"), serveHosts()); err != nil {
		log.Fatal(err)
	}
	shell := exec.Command("/usr/bin/setpriv", "--reuid=reader", "--regid=reader", "--init-groups", "--reset-env", "bash")
	shell.Stdin, shell.Stdout, shell.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := shell.Start(); err != nil {
		log.Fatal(err)
	}
	for {
		if pid, _ := unix.Wait4(-1, nil, 0, nil); pid == shell.Process.Pid {
			os.Exit(0)
		}
	}
}

// Package confinement looks from the host at a running sandbox, and checks each
// layer that must hold if the Sentry falls.
package confinement

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// No test then runs on the first thread, whose filters /proc shows as this process's.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) { harness.Main(m, harness.KVMAlways) }

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		harness.Check(t, err)
		return value
	}
}

// A sandbox is the host's processes behind one `do`.
type sandbox struct {
	cli           *os.Process
	sentry, gofer int
	folder        string // the current one
}

// sharedFile is in the current folder, and the guest has it open for reading.
const sharedFile = "shared"

// start returns once the guest has used its files and has folders open. redoubt
// itself has a controlling terminal, and has inherited descriptors of folders.
func start(t *testing.T, user harness.User, platform string) sandbox {
	cmd := exec.Command(harness.Redoubt(t), "--platform="+platform, "do", "--", "sh", "-c",
		"exec 3</usr 4<. 5</etc/passwd 6<"+sharedFile+"; ls -R /etc >/dev/null 2>&1; echo a >a; echo ready; sleep 1000")
	cmd.Dir = user.Folder(t)
	shared := filepath.Join(cmd.Dir, sharedFile)
	if err := errors.Join(os.WriteFile(shared, []byte("contents"), 0o666), os.Chown(shared, user.UID, user.GID)); err != nil {
		t.Fatal(err)
	}
	folder := must(os.Open("/"))(t)
	defer folder.Close()
	cmd.ExtraFiles = make([]*os.File, 700)
	cmd.ExtraFiles[0], cmd.ExtraFiles[20], cmd.ExtraFiles[699] = folder, folder, folder
	attr := user.Attributes()
	attr.Setsid, attr.Setctty = true, true
	terminal := must(pty.StartWithAttrs(cmd, nil, attr))(t)
	hang := time.AfterFunc(harness.HangLimit, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		hang.Reset(0)
		_ = cmd.Wait()
		terminal.Close()
	})
	if line, err := bufio.NewReader(terminal).ReadString('\n'); line != "ready\r\n" {
		t.Fatalf("the guest said %q: %v", line, err)
	}
	pid := cmd.Process.Pid
	return sandbox{cmd.Process, harness.Child(t, pid, "redoubt-sentry"), harness.Child(t, pid, "redoubt-gofer"), cmd.Dir}
}

func status(t *testing.T, dir string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(string(must(os.ReadFile(dir + "/status"))(t))) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	return fields
}

// eachThread calls check with the status of every thread of a process.
func eachThread(t *testing.T, pid int, check func(status map[string]string)) {
	for _, thread := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)))(t) {
		check(status(t, fmt.Sprintf("/proc/%d/task/%s", pid, thread.Name())))
	}
}

// checkFiltered allows for a filter that the test itself runs under.
func checkFiltered(t *testing.T, who string, pid int) {
	inherited := status(t, "/proc/self")["Seccomp_filters"]
	eachThread(t, pid, func(s map[string]string) {
		if s["Seccomp"] != "2" || s["Seccomp_filters"] == inherited || s["NoNewPrivs"] != "1" {
			t.Errorf("%s: thread %s has seccomp mode %s, %s filters and no_new_privs %s", who, s["Pid"], s["Seccomp"], s["Seccomp_filters"], s["NoNewPrivs"])
		}
	})
}

func checkPowerless(t *testing.T, who string, pid int) {
	eachThread(t, pid, func(s map[string]string) {
		for _, set := range []string{"CapInh", "CapPrm", "CapEff", "CapAmb"} {
			if strings.Trim(s[set], "0") != "" {
				t.Errorf("%s: thread %s has %s %s", who, s["Pid"], set, s[set])
			}
		}
		if slices.Contains(strings.Fields(s["Uid"]), "0") {
			t.Errorf("%s: thread %s is the host's root: %s", who, s["Pid"], s["Uid"])
		}
		if os.Getuid() == 0 && slices.Contains(strings.Fields(s["Gid"]+" "+s["Groups"]), "0") {
			t.Errorf("%s: thread %s is in root's group", who, s["Pid"])
		}
	})
}

func checkEmpty(t *testing.T, who string, pid int, links ...string) {
	for _, link := range links {
		if names := must(os.ReadDir(fmt.Sprintf("/proc/%d/%s", pid, link)))(t); len(names) > 0 {
			t.Errorf("%s: its %s holds %v", who, link, names)
		}
	}
}

func TestSentryIsConfined(t *testing.T) {
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		s := start(t, user, platform)
		dir := fmt.Sprintf("/proc/%d", s.sentry)
		checkFiltered(t, "Sentry", s.sentry)
		checkPowerless(t, "Sentry", s.sentry)
		checkEmpty(t, "Sentry", s.sentry, "root", "cwd")

		for _, kind := range []string{"user", "pid", "mnt", "net", "ipc", "uts"} {
			if must(os.Readlink(dir+"/ns/"+kind))(t) == must(os.Readlink("/proc/self/ns/"+kind))(t) {
				t.Errorf("it shares the host's %s namespace", kind)
			}
		}
		if pids := strings.Fields(status(t, dir)["NSpid"]); pids[len(pids)-1] != "1" {
			t.Errorf("its PIDs are %v", pids)
		}
		if mounts := string(must(os.ReadFile(dir + "/mounts"))(t)); strings.Count(mounts, "\n") != 1 || !strings.Contains(mounts, " / tmpfs ro,") {
			t.Errorf("its mounts are:\n%s", mounts)
		}
		if harness.Stat(s.cli.Pid, harness.Terminal) == "0" || harness.Stat(s.sentry, harness.Terminal) != "0" {
			t.Error("redoubt should have a controlling terminal, and the Sentry none")
		}
		if environment := string(must(os.ReadFile(dir + "/environ"))(t)); strings.Contains(environment, "PATH=") {
			t.Errorf("it has the user's environment: %q", environment)
		}

		holdsOpenFile := false
		for _, fd := range must(os.ReadDir(dir + "/fd"))(t) {
			path := dir + "/fd/" + fd.Name()
			target, _ := os.Readlink(path)
			holdsOpenFile = holdsOpenFile || strings.HasSuffix(target, "/passwd")
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				t.Errorf("descriptor %s is the folder %s", fd.Name(), target)
			} else if strings.HasPrefix(target, "/dev/pts/") {
				t.Errorf("descriptor %s is the user's terminal", fd.Name())
			}
		}
		if !holdsOpenFile {
			t.Error("the guest's open file is not among these descriptors, so the check is blind")
		}
	})
}

func TestStubsAreConfined(t *testing.T) {
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		s := start(t, user, platform)
		// A stopped Sentry makes and ends no stubs.
		if err := unix.Kill(s.sentry, unix.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		harness.Await(t, "the Sentry to stop", func() bool { return harness.Stat(s.sentry, harness.State) == "T" })
		if platform == "kvm" {
			checkHasOnlyItsMachine(t, s.sentry)
			return
		}
		checked := 0
		for _, stub := range harness.Children(s.sentry) {
			if _, err := os.Stat(fmt.Sprintf("/proc/%d/root", stub)); err == nil {
				checkFiltered(t, "stub", stub)
				checkPowerless(t, "stub", stub)
				checked++
			}
		}
		if checked < 2 {
			t.Errorf("found %d stubs, and there must be the source and the shell's", checked)
		}
	})
}

// checkHasOnlyItsMachine is for a Sentry on kvm: it has no stub, and cannot make a second machine.
func checkHasOnlyItsMachine(t *testing.T, sentry int) {
	if stubs := harness.Children(sentry); len(stubs) > 0 {
		t.Errorf("it has the children %v", stubs)
	}
	held := map[string]int{}
	for _, fd := range must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", sentry)))(t) {
		target, _ := os.Readlink(fd)
		held[target]++
	}
	if held["/dev/kvm"] != 0 || held["anon_inode:kvm-vm"] != 1 {
		t.Errorf("its descriptors are %v", held)
	}
}

func TestGoferIsConfined(t *testing.T) {
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		s := start(t, user, platform)
		checkFiltered(t, "gofer", s.gofer)
		checkEmpty(t, "gofer", s.gofer, "root")
		if harness.Stat(s.gofer, harness.Terminal) != "0" {
			t.Error("it has a controlling terminal")
		}
	})
}

func TestSandboxDiesWithTheCommand(t *testing.T) {
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		s := start(t, user, platform)
		all := append(harness.Children(s.sentry), s.sentry, s.gofer)
		// Stopped, they cannot leave of their own accord.
		for _, pid := range []int{s.sentry, s.gofer} {
			if err := unix.Kill(pid, unix.SIGSTOP); err != nil {
				t.Fatal(err)
			}
		}
		if err := s.cli.Kill(); err != nil {
			t.Fatal(err)
		}
		for _, pid := range all {
			harness.Await(t, fmt.Sprint("the end of process ", pid), func() bool { return !harness.Running(pid) })
		}
	})
}

func TestSentryAllowsFewHostCalls(t *testing.T) {
	const forbidden = `open openat openat2 creat open_by_handle_at open_tree socket socketpair connect bind execve execveat
		fork vfork clone3 fchmod fchmodat fchown fchownat utimensat fsetxattr mount unshare setns bpf io_uring_setup seccomp`
	names := syscallNames()
	for _, platform := range harness.Platforms {
		rules := boot.HostCalls(boot.Platform(platform))
		allowed := filter.Allowed(rules)
		t.Logf("%s allows %d syscalls", platform, len(allowed))
		if len(allowed) > 60 {
			t.Errorf("%s: that is more than 60", platform)
		}
		for _, rule := range rules {
			name := names[rule.Syscall]
			switch {
			case rule.Action != filter.Allow:
			case slices.Contains(strings.Fields(forbidden), name):
				t.Errorf("%s: %s is allowed", platform, name)
			case len(rule.When) == 0 && slices.Contains([]string{"ioctl", "fcntl", "clone", "prctl", "ptrace", "mmap"}, name):
				t.Errorf("%s: %s is allowed with any arguments", platform, name)
			}
		}
	}
}

// snapshot describes everything about a tree that a write could change.
func snapshot(t *testing.T, root string) map[string]string {
	files := map[string]string{}
	err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		var contents []byte
		if info.Mode().IsRegular() {
			contents, err = os.ReadFile(path)
		}
		files[path] = fmt.Sprintf("%v %d:%d links %d, %v %v %x", info.Mode(), stat.Uid, stat.Gid, stat.Nlink, stat.Mtim, stat.Ctim, sha256.Sum256(contents))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestDoLeavesTheHostsFilesUnchanged(t *testing.T) {
	const prepare = `mkdir -p tree/deep moved; for f in appended cut removed renamed linked mode times mapped tree/deep/file moved/file; do echo $f > $f; done`
	const change = `echo more >> appended; : > cut; rm removed; mv renamed other; ln linked second; chmod 600 mode; touch -d 2001-01-01 times
		rm -r tree; mv moved elsewhere; mkdir made; ln -s made link; mkfifo fifo
		python3 -c 'import mmap; f = open("mapped", "r+b"); m = mmap.mmap(f.fileno(), 0); m[:1] = b"M"; m.flush()'
		grep -q more appended; grep -q Mapped mapped; test ! -e tree
		for d in /tmp /var/tmp /dev/shm ~; do touch $d/$1; done
		if [ $(id -u) = 0 ]; then touch /etc/$1 /usr/$1; fi`
	harness.SystemTool(t, "python3")
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		dir, home := user.Folder(t), user.Folder(t)
		run := func(args ...string) {
			cmd := exec.Command(args[0], args[1:]...)
			cmd.Dir, cmd.SysProcAttr, cmd.Env = dir, user.Attributes(), []string{"PATH=/usr/bin:/bin", "HOME=" + home}
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
		}
		run("sh", "-ec", prepare)
		before, marker := snapshot(t, filepath.Dir(dir)), fmt.Sprintf("redoubt-marker-%d", os.Getpid())
		run(harness.Redoubt(t), "--platform="+platform, "do", "--", "sh", "-ec", change, "sh", marker)
		if diff := cmp.Diff(before, snapshot(t, filepath.Dir(dir))); diff != "" {
			t.Errorf("the files changed (-before +after):\n%s", diff)
		}
		for _, folder := range []string{"/tmp", "/var/tmp", "/dev/shm", "/etc", "/usr"} {
			if os.Remove(filepath.Join(folder, marker)) == nil {
				t.Errorf("the guest made a file in the host's %s", folder)
			}
		}
	})
}

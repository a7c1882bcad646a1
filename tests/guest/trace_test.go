package guest

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// traced returns the whole trace, and the output, of `do` with some arguments.
func traced(t *testing.T, platform, dir string, args ...string) (events []trace.Event, output string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), hangLimit)
	defer cancel()
	path := filepath.Join(t.TempDir(), "trace")
	cmd := exec.CommandContext(ctx, harness.Redoubt(t), append([]string{"--platform=" + platform, "do", "--trace", path}, args...)...)
	cmd.Dir = dir
	out, _ := cmd.CombinedOutput() // The trace has the status.
	file, err := os.Open(path)
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	defer file.Close()
	return readTrace(t, file), string(out)
}

func readTrace(t *testing.T, in io.Reader) (events []trace.Event) {
	t.Helper()
	r, err := trace.NewReader(in)
	for err == nil {
		var e *trace.Event
		if e, err = r.Next(); err == nil {
			kept := *e
			kept.Args, kept.Paths = slices.Clone(e.Args), slices.Clone(e.Paths)
			events = append(events, kept)
		}
	}
	if err != io.EOF {
		t.Fatal(err)
	} else if warning := r.Warning(); warning != "" {
		t.Fatal(warning)
	}
	return events
}

func TestTraceCountsEqualStraces(t *testing.T) {
	t.Parallel()
	type count struct{ Calls, Errors int }
	strace, dir := harness.Tool(t, "strace"), compile(t, "testdata/traced.c")
	row := regexp.MustCompile(`(?m)^ *(\d+) +(\d*) +(\w+)$`)
	for name, command := range map[string][]string{
		"processes and signals": {"./program", "family"},
		"dd":                    {harness.SystemTool(t, "dd"), "if=/dev/zero", "of=/dev/null", "bs=100", "count=5000", "status=none"},
		"python":                {harness.SystemTool(t, "python3"), "-BIS", "-c", "import json, os; os.stat(json.loads('\"program\"'))"},
	} {
		t.Run(name, func(t *testing.T) {
			summary := filepath.Join(t.TempDir(), "summary")
			run(t, dir, slices.Concat([]string{"env", "-i", strace, "-f", "-c", "-U", "calls,errors,name", "-o", summary}, command)...)
			text, err := os.ReadFile(summary)
			if err != nil {
				t.Fatal(err)
			}
			want := map[string]count{}
			for _, m := range row.FindAllStringSubmatch(string(text), -1) {
				calls, _ := strconv.Atoi(m[1])
				failed, _ := strconv.Atoi(m[2])
				want[m[3]] = count{calls, failed}
			}
			delete(want, "total")
			// The one difference: rseq is not supported, so its calls fail.
			if rseq, called := want["rseq"]; called {
				want["rseq"] = count{rseq.Calls, rseq.Calls}
			}

			for _, platform := range harness.Platforms {
				// Counting starts with env's execve, as strace's starts with its own.
				events, _ := traced(t, platform, dir, append([]string{"env", "-i"}, command...)...)
				got := map[string]count{}
				for _, e := range events[slices.IndexFunc(events, func(e trace.Event) bool { return e.Syscall == "execve" }):] {
					// strace counts a call when it returns, so never exit_group.
					if e.Kind == trace.Syscall && !e.Unfinished {
						got[e.Syscall] = count{got[e.Syscall].Calls + 1, got[e.Syscall].Errors + min(len(e.Errno), 1)}
					}
				}
				if diff := cmp.Diff(want, got); diff != "" {
					t.Errorf("%s (-strace +Redoubt):\n%s", platform, diff)
				}
			}
		})
	}
}

// afterMark describes what the first process did from its first sched_yield to its
// second, and then how any other ended.
func afterMark(events []trace.Event) (lines []string) {
	pointer, remark, marks := regexp.MustCompile(`0x[0-9a-f]{8,}`), regexp.MustCompile(` \([^()]*\)`), 0
	for _, e := range events {
		switch {
		case e.Syscall == "sched_yield":
			marks++
		case e.PID == 1 && marks == 1, e.PID != 1 && (e.Unfinished || e.Kind == trace.Exit):
			if e.Syscall == "rt_sigreturn" {
				e.Result = 0 // It is whatever the register held.
			}
			line := pointer.ReplaceAllString(string(e.AppendText(nil)), "*")
			for _, note := range append([]string{e.Code, string(e.Unsupported), string(e.Mark)}, e.Paths...) {
				if note != "" {
					line += " | " + note
				}
			}
			lines = append(lines, remark.ReplaceAllString(line, ""))
		}
	}
	return lines
}

func TestTraceEvents(t *testing.T) {
	t.Parallel()
	dir := compile(t, "testdata/traced.c")
	for name, c := range map[string]struct {
		flags        []string
		want, output string
	}{
		"arguments": {want: `
			[1] openat(AT_FDCWD, "/usr/lib", O_RDONLY|O_DIRECTORY, 0) = 3 | /usr/lib
			[1] faccessat2(3, "../a\n\xff\"b", R_OK, 0) = -1 ENOENT | /usr/a` + "\n" + `\xff"b
			[1] chdir("/usr") = 0 | /usr
			[1] access("nothing", F_OK) = -1 ENOENT | /usr/nothing
			[1] access(0x1, F_OK) = -1 EFAULT
			[1] pipe2([4, 5], O_CLOEXEC) = 0
			[1] write(5, "01234567890123456789012345678901"..., 40) = 40
			[1] read(4, "012", 3) = 3
			[1] fcntl(4, F_SETFD, NULL) = 0 | F_SETFD
			[1] ioctl(4, TCGETS, NULL) = -1 ENOTTY | TCGETS
			[1] ioctl(4, 0x1234, NULL) = -1 ENOTTY | 0x1234 | arguments
			[1] prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) = 0 | PR_SET_DUMPABLE
			[1] socket(AF_INET, SOCK_STREAM, 0) = 6 | AF_INET
			[1] setsockopt(6, SOL_TCP, TCP_NODELAY, [1], 4) = 0 | TCP_NODELAY
			[1] bind(6, {AF_INET, 127.0.0.1:8080}, 16) = 0
			[1] getsockname(6, {AF_INET, 127.0.0.1:8080}, *) = 0
			[1] socket(AF_UNIX, SOCK_STREAM, 0) = 7 | AF_UNIX
			[1] connect(7, {AF_UNIX, @"name"}, 7) = -1 ECONNREFUSED
			[1] nanosleep({sec=0, nsec=5}, NULL) = 0
			[1] syscall_0x3e8(0x1, 0x2, 0x3, 0x4, 0x5, 0x6) = -1 ENOSYS | syscall
			[1] exit_group(0)
			[1] +++ exited with 0 +++`},
		"structures": {want: `
			[1] writev(6, [{base="ab", len=2}, {base="cde", len=3}], 2) = 5
			[1] preadv(6, [{base="b", len=1}, {base="cde", len=9}], 2, 1) = 4
			[1] writev(6, 0x1, 2) = -1 EFAULT
			[1] fstat(6, {mode=S_IFREG|0600, size=5, ...}) = 0
			[1] fstat(-1, *) = -1 EBADF
			[1] statx(6, "", AT_EMPTY_PATH, 0, {mode=S_IFREG|0600, size=5, ...}) = 0
			[1] getcwd("/tmp", 64) = 5
			[1] sendmsg(4, {name=NULL, iov=[{base="ab", len=2}, {base="cde", len=3}], controllen=0}, 0) = 5
			[1] poll([{fd=5, events=POLLIN|POLLPRI, revents=POLLIN}, ` + strings.Repeat("{fd=-1, events=0}, ", 7) + `...], 9, 0) = 1
			[1] select(6, [4 5], NULL, NULL, {sec=1, usec=2}) = 1
			[1] epoll_ctl(3, EPOLL_CTL_ADD, 5, {events=EPOLLIN|EPOLLET, data=0xab}) = 0 | EPOLL_CTL_ADD
			[1] epoll_wait(3, [{events=EPOLLIN, data=0xab}], 1, 0) = 1
			[1] recvmsg(5, {name=NULL, iov=[{base="a", len=1}, {base="bcde", len=9}], controllen=0}, 0) = 5
			[1] connect(4, {AF_UNIX, "../dev/none"}, 110) = -1 ENOENT | /dev/none
			[1] rt_sigprocmask(SIG_SETMASK, ~[SIGINT], [], 8) = 0
			[1] rt_sigaction(SIGUSR1, {handler=SIG_IGN, mask=[SIGHUP SIG34], flags=SA_RESTART}, {handler=SIG_DFL, mask=[], flags=0}, 8) = 0
			[1] prlimit64(0, RLIMIT_NPROC, {cur=4, max=5}, {cur=3, max=5}) = 0
			[1] setitimer(0, {interval={sec=1, usec=2}, value={sec=300, usec=4}}, {interval={sec=0, usec=0}, value={sec=0, usec=0}}) = 0
			[1] clock_getres(CLOCK_PROCESS_CPUTIME_ID, {sec=0, nsec=1}) = 0
			[1] futex(*, FUTEX_WAIT, 0, {sec=0, nsec=7}, NULL, 0) = -1 ETIMEDOUT
			[1] futex(*, FUTEX_WAKE, 1, *, NULL, 0) = 0`},
		"filtered": {want: `
			[1] getuid() = -1 EXDEV | filtered
			[1] getgid() = 0 | filtered
			[1] geteuid() = ? | filtered
			[1] --- SIGSYS ---
			[1] write(-1, "x", 1) = -1 EBADF
			[1] rt_sigreturn() = 0
			[1] getegid() = ? | filtered
			[1] +++ killed by SIGSYS +++`},
		"restart": {want: `
			[1] read(3, *, 1) = ?
			[1] --- SIGUSR1 ---
			[1] write(4, "x", 1) = 1
			[1] rt_sigreturn() = 0
			[1] read(3, "x", 1) = 1
			[2] pause() = ?
			[2] +++ killed by SIGKILL +++`},
		"fault": {want: `
			[1] --- SIGSEGV at 0x10 ---
			[1] +++ killed by SIGSEGV +++`},
		"experiment": {
			flags:  []string{"--fake=getppid@2=7,mkdir", "--deny=fcntl:F_GETFL=EPERM", "--trace-only=sched_yield,getppid,mkdir,fcntl"},
			output: "0 7 0 0 -1 0 -1 Operation not permitted\n",
			want: `
			[1] getppid() = 0
			[1] getppid() = 7 | faked
			[1] getppid() = 0
			[1] mkdir("/tmp/faked", 0700) = 0 | faked | /tmp/faked
			[1] fcntl(0, F_GETFD, NULL) = 0 | F_GETFD
			[1] fcntl(0, F_GETFL, NULL) = -1 EPERM | F_GETFL | denied
			[1] +++ exited with 0 +++`,
		},
	} {
		for _, platform := range harness.Platforms {
			t.Run(name+"/"+platform, func(t *testing.T) {
				events, output := traced(t, platform, dir, append(c.flags, "./program", name)...)
				if diff := cmp.Diff(strings.Split(c.want, "\n\t\t\t")[1:], afterMark(events)); diff != "" || output != c.output {
					t.Errorf("output %q, and events (-want +got):\n%s", output, diff)
				}
			})
		}
	}
}

func TestAReaderThatHasStoppedDoesNotOutlastTheEnd(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"signal": nil, "timeout": {"--timeout=1s"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, in, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer out.Close()
			defer in.Close()
			if _, err := unix.FcntlInt(in.Fd(), unix.F_SETPIPE_SZ, 4096); err != nil {
				t.Fatal(err)
			}
			ctx, cancel := context.WithTimeout(t.Context(), hangLimit)
			defer cancel()
			var said strings.Builder
			cmd := exec.CommandContext(ctx, harness.Redoubt(t), slices.Concat([]string{"do", "--trace=/dev/fd/3"}, flags, []string{"dd", "if=/dev/zero", "of=/dev/null"})...)
			cmd.Dir, cmd.ExtraFiles, cmd.Stderr = t.TempDir(), []*os.File{in}, &said
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			if flags == nil {
				// Once the pipe takes no more, a signal leaves events unsent.
				for room := []unix.PollFd{{Fd: int32(in.Fd()), Events: unix.POLLOUT}}; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
					if n, err := unix.Poll(room, 0); n == 0 && err == nil {
						break
					}
				}
				time.Sleep(100 * time.Millisecond)
				_ = cmd.Process.Signal(unix.SIGTERM)
			}
			if err := cmd.Wait(); err == nil || ctx.Err() != nil || !strings.Contains(said.String(), "its reader has stopped") {
				t.Errorf("it ended with %v, and said %q", err, said.String())
			}
		})
	}
}

// TestSlowReaderLosesNothing reads nothing while the guest could make more events
// than all the buffers hold.
func TestSlowReaderLosesNothing(t *testing.T) {
	t.Parallel()
	const blocks = 20_000
	out, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	cmd := exec.CommandContext(t.Context(), harness.Redoubt(t), "do", "--trace=/dev/fd/3", "--trace-only=write",
		"dd", "if=/dev/zero", "of=/dev/null", "status=none", "count="+strconv.Itoa(blocks))
	cmd.Dir, cmd.ExtraFiles = t.TempDir(), []*os.File{in}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	in.Close()
	time.Sleep(time.Second)
	if events := readTrace(t, out); len(events) != 1+blocks+1 {
		t.Errorf("got %d events, want an exec, %d writes and an exit", len(events), blocks)
	}
	if err := cmd.Wait(); err != nil {
		t.Error(err)
	}
}

package syscalls

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// runners is a platform for tasks that never reach guest code.
type runners struct{ platform.Platform }

func (runners) Layout() platform.Layout    { return platform.Layout{} }
func (runners) NewRunner() platform.Runner { return runner{} }

type runner struct{ platform.Runner }

func (runner) Start(body func()) { go body() }
func (runner) Wake()             {}

// dispatch has a task call handler many times, and then exit with status 0.
func dispatch(handler func(*kernel.Task) (int, error)) (status unix.WaitStatus, log string, err error) {
	var text strings.Builder
	logger := logrus.New()
	logger.Out = &text
	table := NewTable(Services{}, Options{Log: logger})
	table.entries[unix.SYS_GETPID] = new(call0(unix.SYS_GETPID, handler))

	var process *kernel.Process
	k := kernel.New(kernel.Config{Platform: runners{}, Syscalls: table, VFS: vfs.New()})
	_, _ = k.Spawn(kernel.ProcessSpec{
		Credentials: auth.New(0, 0), Files: vfs.NewFDTable(), Limits: kernel.DefaultLimits(),
		Load: func(t *kernel.Task) (*kernel.Image, error) {
			for range 3 * maxComplaints {
				_, err = table.Dispatch(t, unix.SYS_GETPID, kernel.SyscallArgs{})
			}
			process = t.Process()
			t.ExitGroup(0)
			return nil, errors.New("there is no program")
		},
	})
	return process.Wait(), text.String(), err
}

func TestGuestSeesOnlyErrnos(t *testing.T) {
	for _, c := range []struct {
		returned, want error
		complaints     int
	}{
		{unix.EPERM, unix.EPERM, 0},
		{fmt.Errorf("odd: %w", unix.ENOEXEC), unix.ENOEXEC, 0},
		{errors.New("odd"), unix.EIO, maxComplaints},
	} {
		status, log, err := dispatch(func(*kernel.Task) (int, error) { return 0, c.returned })
		if err != c.want || status != 0 || strings.Count(log, "odd") != c.complaints {
			t.Errorf("%v: got %v, status %#x and this log:\n%s", c.returned, err, status, log)
		}
	}
}

func TestPanicKillsTheProcess(t *testing.T) {
	status, log, _ := dispatch(func(*kernel.Task) (int, error) { panic("the handler's bug") })
	if status.Signal() != unix.SIGKILL || !strings.Contains(log, "getpid: the handler's bug") {
		t.Errorf("got status %#x and this log:\n%s", status, log)
	}
}

func TestEachSyscallHasOneHandlerAndAName(t *testing.T) {
	seen := map[string]bool{}
	for _, family := range families(Services{}) {
		for _, e := range slices.Concat(family.files...) {
			if name := names[e.number]; name == "" || seen[name] {
				t.Errorf("syscall %d (%q) has no name, or two handlers", e.number, name)
			}
			seen[names[e.number]] = true
		}
	}
	for _, family := range families(Services{}) {
		for _, number := range family.missing {
			if seen[names[number]] {
				t.Errorf("%s has a handler, but is listed as missing", names[number])
			}
		}
	}
	for _, d := range List() {
		if d.Family == "" {
			t.Errorf("%s has no family", d.Name)
		}
		if supported := d.Support != Unsupported; supported != seen[d.Name] {
			t.Errorf("%s is listed as %s", d.Name, d.Support)
		}
	}
}

func TestRefusalsByPartialSyscallsAreCounted(t *testing.T) {
	var text strings.Builder
	log := logrus.New()
	log.SetOutput(&text)
	log.SetLevel(logrus.DebugLevel)
	table := NewTable(Services{}, Options{Log: log})
	invalid := func(*kernel.Task) (int, error) { return 0, unix.EINVAL }
	table.entries[unix.SYS_MEMBARRIER] = new(call0(unix.SYS_MEMBARRIER, invalid).partial("some commands are missing"))
	table.entries[unix.SYS_GETPID] = new(call0(unix.SYS_GETPID, invalid))
	for _, number := range []kernel.SyscallNumber{unix.SYS_MEMBARRIER, unix.SYS_MEMBARRIER, unix.SYS_GETPID} {
		if _, err := table.Dispatch(nil, number, kernel.SyscallArgs{}); err != unix.EINVAL {
			t.Fatalf("%s: got %v, want EINVAL", names[number], err)
		}
	}
	table.LogUnsupported()
	if got := text.String(); strings.Count(got, "refused") != 1 || !strings.Contains(got, "membarrier, which is partly supported: 2") {
		t.Errorf("got this log:\n%s", got)
	}
}

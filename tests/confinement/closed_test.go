package confinement

import (
	"os/exec"
	"regexp"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/confine"
	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// runDenied runs a command on a host that refuses it some calls.
func runDenied(cmd *exec.Cmd, denied filter.Rule) (output []byte, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // for good, as the filter is this thread's
		denied.Action = filter.Fail(unix.EPERM)
		program := filter.Compile([]filter.Rule{denied}, filter.Allow)
		if err = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return
		}
		header := &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
		if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(header))); errno != 0 {
			err = errno
			return
		}
		output, err = cmd.CombinedOutput()
	}()
	<-done
	return output, err
}

func TestNothingRunsWithoutEveryLayer(t *testing.T) {
	newUser := filter.When(filter.Masked(0, unix.CLONE_NEWUSER, unix.CLONE_NEWUSER))
	layers := map[string]filter.Rule{
		"namespaces": {Syscall: unix.SYS_CLONE, When: newUser},
		"root":       {Syscall: unix.SYS_PIVOT_ROOT},
		"mount":      {Syscall: unix.SYS_MOUNT_SETATTR},
		"seccomp":    {Syscall: unix.SYS_SECCOMP},
	}
	if confine.LandlockVersion() > 0 {
		layers["Landlock"] = filter.Rule{Syscall: unix.SYS_LANDLOCK_ADD_RULE}
	}
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		for layer, denied := range layers {
			cmd := exec.Command(harness.Redoubt(t), "--platform="+platform, "do", "--", "echo", "it ran")
			cmd.Dir, cmd.SysProcAttr = user.Folder(t), user.Attributes()
			output, err := runDenied(cmd, denied)
			if cmd.ProcessState.ExitCode() != 125 || !regexp.MustCompile(`^redoubt: .*`+layer+`.*; run .*\n$`).Match(output) {
				t.Errorf("without %s: %v\n%s", layer, err, output)
			}
		}
	})
}

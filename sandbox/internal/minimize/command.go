package minimize

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/surface"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// A Command is a Workload whose trials are each a `redoubt surface` of this binary.
// They keep nothing on disk, and die with this process.
type Command struct {
	// Flags are for `redoubt surface`, and Args are the program's.
	Flags, Args []string
	// Input, if not empty, is a file that each trial reads as its standard input.
	Input string
	// Check, if not empty, is a shell script that judges a trial's output, on the host.
	Check string
}

const timedOut = "timed out"

func ruleFlag(name string, mark trace.Mark) string {
	if mark == trace.Faked {
		return "--fake=" + name
	}
	return "--deny=" + name
}

// Try implements Workload.
func (c *Command) Try(ctx context.Context, rules Rules, timeout time.Duration) (o Outcome, err error) {
	start := time.Now()
	trial, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	args := []string{"surface", "--format=json", "--output=/dev/fd/3"}
	for name, mark := range rules {
		args = append(args, ruleFlag(name, mark))
	}
	cmd := exec.CommandContext(trial, "/proc/self/exe", slices.Concat(args, c.Flags, []string{"--"}, c.Args)...)
	cmd.Args[0] = "redoubt"
	stdout, stderr := &capture{overflow: cancel}, &capture{overflow: cancel}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	report, err := memoryFile(nil)
	if err != nil {
		return o, err
	}
	defer report.Close()
	cmd.ExtraFiles = []*os.File{report}
	if c.Input != "" {
		input, err := os.Open(c.Input)
		if err != nil {
			return o, err
		}
		defer input.Close()
		cmd.Stdin = input
	}

	status, err := run(cmd)
	switch o.Log = stderr.ending(); {
	case stdout.overflowed || stderr.overflowed:
		o.Failure = fmt.Sprintf("over %d MiB of output", maxOutput>>20)
		return o, nil
	case trial.Err() != nil:
		o.Failure = timedOut
		return o, nil
	case err != nil:
		return o, fmt.Errorf("start a trial: %w", err)
	}
	seen, err := surface.Read(report)
	if err != nil {
		return o, fmt.Errorf("a trial could not run: %s", strings.TrimPrefix(o.Log, "redoubt: "))
	}
	switch o.Needs = seen.Needs(); {
	case status != 0:
		o.Failure = fmt.Sprintf("status %d", status)
	case c.Check == "":
		o.Output = fmt.Sprintf("%x", sha256.Sum256(stdout.text))
	default:
		err = c.check(trial, &o, stdout.text, stderr.text)
	}
	o.Took = time.Since(start)
	return o, err
}

func (c *Command) check(trial context.Context, o *Outcome, stdout, stderr []byte) error {
	cmd := exec.CommandContext(trial, "/bin/sh", "-c", c.Check)
	for _, text := range [][]byte{stdout, stderr} {
		file, err := memoryFile(text)
		if err != nil {
			return err
		}
		defer file.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	said := &capture{overflow: func() {}}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = cmd.ExtraFiles[0], said, said
	cmd.Env = append(os.Environ(), "REDOUBT_STDOUT=/dev/fd/3", "REDOUBT_STDERR=/dev/fd/4")
	switch status, err := run(cmd); {
	case trial.Err() != nil:
		o.Failure = timedOut
	case err != nil:
		return fmt.Errorf("start the check: %w", err)
	case status != 0:
		o.Failure, o.Log = "check failed", said.ending()
	}
	return nil
}

// run gives a command a session of its own, away from the keyboard's signals, and
// leaves nothing of its process group.
func run(cmd *exec.Cmd) (status int, err error) {
	// The parent-death signal comes when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: unix.SIGKILL}
	// This is for a check's child that has left the group, and still holds a pipe.
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	// Until the leader is reaped, no other group can have its number.
	for unix.Waitid(unix.P_PID, cmd.Process.Pid, nil, unix.WEXITED|unix.WNOWAIT, nil) == unix.EINTR {
	}
	_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL) // The group may be empty.
	err = cmd.Wait()
	if _, exited := errors.AsType[*exec.ExitError](err); exited || errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return cmd.ProcessState.ExitCode(), err
}

func memoryFile(content []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("trial", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make a file in memory: %w", err)
	}
	file := os.NewFile(uintptr(fd), "trial")
	if _, err := file.WriteAt(content, 0); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// maxOutput stops a program that a faked call has sent into a loop.
const maxOutput = 64 << 20

// A capture keeps a stream, up to maxOutput.
type capture struct {
	text       []byte
	overflow   func()
	overflowed bool
}

func (c *capture) Write(p []byte) (int, error) {
	if len(c.text)+len(p) > maxOutput {
		c.overflowed = true
		c.overflow()
	} else {
		c.text = append(c.text, p...)
	}
	return len(p), nil
}

// ending is the last few lines, as one that is safe to print.
func (c *capture) ending() string {
	const shown = 400
	return escape.Line(string(bytes.TrimSpace(c.text[max(len(c.text)-shown, 0):])))
}

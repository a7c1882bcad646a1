package study

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/minimize"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
)

// MinimizeOptions are the flags and arguments of `minimize`.
type MinimizeOptions struct {
	Program
	// SurfaceFlags are those of the command line that each trial gets, as they were given.
	SurfaceFlags []string

	Check, Input string
	Jobs, Runs   int
	Timeout      time.Duration

	// CSV and Profile are files to write, if they are not empty.
	CSV, Profile string
}

// Minimize finds the syscalls that a program can do without. If a signal interrupts
// it, the status is 128 and that signal's number.
func Minimize(flags *setup.Flags, o MinimizeOptions) (status int, err error) {
	if err := checkRepeatable(flags, o); err != nil {
		return 0, err
	}
	ctx, stop := untilSignal()
	defer stop()
	var files [2]*output
	for i, path := range []string{o.CSV, o.Profile} {
		if path == "" {
			continue
		} else if files[i], err = openOutput(path); err != nil {
			return 0, err
		}
		defer files[i].close()
	}
	if files[0] != nil && files[0].is(o.Profile) {
		return 0, errors.New("--csv and --profile name the same file")
	}

	progress := &minimize.Progress{Out: os.Stderr}
	if size, err := unix.IoctlGetWinsize(2, unix.TIOCGWINSZ); err == nil && os.Getenv("TERM") != "dumb" {
		progress.Columns = int(size.Col)
	}
	workload := &minimize.Command{Flags: o.SurfaceFlags, Args: o.Args, Input: o.Input, Check: o.Check}
	result, err := minimize.Run(ctx, workload, minimize.Options{Jobs: o.Jobs, Runs: o.Runs, Timeout: o.Timeout}, progress)
	if sig, ok := errors.AsType[interruption](err); ok {
		return 128 + int(sig), err
	} else if err != nil {
		return 0, err
	}
	for i, write := range []func(io.Writer) error{result.WriteCSV, result.WriteProfile} {
		if files[i] != nil {
			err = errors.Join(err, files[i].fill(write))
		}
	}
	return 0, errors.Join(err, result.WriteTable(os.Stdout))
}

// checkRepeatable refuses what trials would share.
func checkRepeatable(flags *setup.Flags, o MinimizeOptions) error {
	dir, _ := unix.Getwd() // A trial explains a failure.
	p, err := flags.LoadPolicy(dir, o.Rules)
	switch {
	case err != nil:
		return err
	case len(p.Files.Write) > 0:
		return fmt.Errorf("minimize cannot let writes through to %s: trials run side by side, and a faked call can corrupt a file", p.Files.Write[0])
	case len(p.Network.Publish) > 0:
		return errors.New("minimize cannot publish a port, as trials run side by side; use --client")
	case flags.Trace != "" || len(flags.TraceOnly) > 0:
		return errors.New("minimize traces every call itself; to see one trial, give its --deny and --fake to `redoubt do`")
	case len(flags.Deny)+len(flags.Fake) > 0:
		return errors.New("minimize chooses what to deny and fake itself")
	case o.Input == "":
		return nil
	}
	info, err := os.Stat(o.Input)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("--input %s is not a regular file, so each trial could not read it anew", o.Input)
	}
	return err
}

// An interruption is the signal that ended a search.
type interruption unix.Signal

func (i interruption) Error() string { return "interrupted by " + unix.SignalName(unix.Signal(i)) }

func untilSignal() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	go func() {
		select {
		case sig := <-signals:
			cancel(interruption(sig.(unix.Signal)))
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}

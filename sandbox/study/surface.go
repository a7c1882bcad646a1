// Package study finds out what a program asks of the kernel, and what it can do without:
// the commands `surface` and `minimize`. It is not an API.
package study

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/adhoc"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/surface"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// A Program is run as under `do`.
type Program struct {
	Args  []string
	Rules []setup.Rule
}

// ReportOptions say where a report goes, and how. An empty Output is standard output.
type ReportOptions struct {
	Format, Output string
}

func (o ReportOptions) open(inputs ...string) (*output, error) {
	if err := surface.Format(o.Format).Check(); err != nil {
		return nil, err
	}
	out, err := openOutput(o.Output)
	if err != nil {
		return nil, err
	}
	for _, path := range inputs {
		if out.is(path) {
			out.close()
			return nil, fmt.Errorf("the report would overwrite the trace %s", path)
		}
	}
	return out, nil
}

// readSurface takes a trace or a report, from standard input for "-".
func readSurface(path string) (*surface.Report, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	report, err := surface.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return report, nil
}

// warnBeside repeats a report's warnings, unless the user is about to read them in it.
func warnBeside(flags *setup.Flags, o ReportOptions, warnings []string) {
	if _, err := unix.IoctlGetTermios(1, unix.TCGETS); err == nil && o == (ReportOptions{Format: string(surface.Table)}) {
		return
	}
	for _, warning := range warnings {
		flags.Warn("warning: " + escape.Line(warning))
	}
}

func writeSurface(flags *setup.Flags, report *surface.Report, o ReportOptions, out *output) error {
	if report.Host.Platform == "" {
		report.Host = surface.HostOf(boot.Platform(flags.Platform))
	}
	warnBeside(flags, o, report.Notes())
	return out.fill(func(w io.Writer) error { return report.Write(w, surface.Format(o.Format)) })
}

// SurfaceOfFile reports on a trace, or writes a report again in another format.
func SurfaceOfFile(flags *setup.Flags, path string, o ReportOptions) error {
	out, err := o.open(path)
	if err != nil {
		return err
	}
	defer out.close()
	report, err := readSurface(path)
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%w; to run a program, put -- before it", err)
	} else if err != nil {
		return err
	}
	return writeSurface(flags, report, o, out)
}

// DiffSurfaces compares two runs, and reports whether one did what the other never did.
func DiffSurfaces(flags *setup.Flags, a, b string, o ReportOptions) (differs bool, err error) {
	if a == "-" && b == "-" {
		return false, errors.New("only one of the two can be standard input")
	}
	out, err := o.open(a, b)
	if err != nil {
		return false, err
	}
	defer out.close()
	var reports [2]*surface.Report
	for i, path := range []string{a, b} {
		if reports[i], err = readSurface(path); err != nil {
			return false, err
		}
	}
	diff := surface.Compare(reports[0], reports[1])
	warnBeside(flags, o, diff.Warnings)
	return diff.Differs(), out.fill(func(w io.Writer) error { return diff.Write(w, surface.Format(o.Format)) })
}

// Surface runs a program as `do` does, and reports on it even if it fails. The status is
// the program's, or that of a client that failed.
func Surface(flags *setup.Flags, program Program, clientOptions ClientOptions, o ReportOptions) (status int, err error) {
	c, err := newClient(clientOptions)
	if err != nil {
		return 0, err
	} else if len(flags.TraceOnly) > 0 && (c != nil || surface.Format(o.Format) == surface.Seccomp) {
		return 0, errors.New("--trace-only leaves out calls that a profile or a client needs")
	}
	out, err := o.open(flags.Trace)
	if err != nil {
		return 0, err
	}
	defer out.close()

	if out.file == os.Stdout {
		o.Output = ""
	}
	do := adhoc.Options{Args: program.Args, Rules: program.Rules, Report: o.Output}

	// Standard output is left to the report, or else to the client.
	stdout := os.Stdout
	if o.Output == "" || c != nil {
		if stdout, err = divertStdout(); err != nil {
			return 0, err
		}
		defer stdout.Close()
	}
	var watch func(*trace.Event)
	if c != nil {
		c.stdout, do.Meanwhile, watch = stdout, c.run, c.watch
		if o.Output == "" {
			c.stdout = os.Stderr
		}
	}
	report, status, err := collect(flags, do, watch)
	if o.Output == "" {
		_ = unix.Dup2(int(stdout.Fd()), 1) // Both are open.
	}
	if err != nil {
		return status, err
	}
	var failure error
	if c != nil {
		status, failure = c.outcome(status)
	}
	if err := writeSurface(flags, report, o, out); err != nil {
		return 0, err
	}
	return status, failure
}

// divertStdout makes descriptor 1 a copy of 2, and returns what it was.
func divertStdout() (*os.File, error) {
	saved, err := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
	if err == nil {
		err = unix.Dup2(2, 1)
	}
	if err != nil {
		return nil, fmt.Errorf("set standard output aside: %w", err)
	}
	return os.NewFile(uintptr(saved), "/dev/stdout"), nil
}

// collect sums the trace up as it is made, so that none is stored.
func collect(flags *setup.Flags, do adhoc.Options, watch func(*trace.Event)) (report *surface.Report, status int, err error) {
	read, write := io.Pipe()
	collected := make(chan error)
	go func() {
		var err error
		report, err = surface.Collect(read, watch)
		_, _ = io.Copy(io.Discard, read) // The guest must not wait for a reader that has given up.
		collected <- err
	}()
	traced := *flags
	traced.TraceTo = write
	status, err = adhoc.Do(&traced, do, adhoc.Listeners{Messages: os.Stderr})
	_ = write.Close() // It cannot fail.
	if failure := <-collected; failure != nil {
		err = cmp.Or(err, fmt.Errorf("read the sandbox's trace: %w", failure))
	}
	return report, status, err
}

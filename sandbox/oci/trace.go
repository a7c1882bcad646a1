package oci

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/reach"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/tracing"
	"github.com/redoubt-sandbox/redoubt/syscalls"
)

func (r *Runtime) checkTracing() error {
	if len(r.TraceOnly) > 0 {
		if _, err := syscalls.Select(r.TraceOnly); err != nil {
			return fmt.Errorf("--trace-only: %w", err)
		}
	}
	_, err := syscalls.NewExperiment(r.Deny, r.Fake)
	return err
}

// openTrace opens the file of --trace for a new container, or returns nil.
func (r *Runtime) openTrace(id string, files gofer.Config, streams boot.Streams) (*os.File, error) {
	if r.Trace == "" {
		if len(r.TraceOnly) > 0 && !r.Strace && r.TraceTo == nil {
			return nil, errors.New("--trace-only needs --trace FILE or --strace")
		}
		return nil, nil
	}
	path := strings.ReplaceAll(r.Trace, "%ID%", id)
	if path == "-" {
		return nil, errors.New("--trace -: standard output is the program's; name a file, or a descriptor such as /dev/fd/3 or /dev/stdout")
	}
	err := checkLinks(path, files)
	if info, _ := os.Stat(path); err == nil && info != nil && info.Mode().IsRegular() && isWritableStream(path, streams) {
		err = errors.New("it is one of the guest's streams, and the two would overwrite each other")
	}
	var file *os.File
	if err == nil {
		file, err = tracing.Create(path)
	}
	if err != nil {
		return nil, fmt.Errorf("trace %s: %w", path, err)
	}
	return file, nil
}

// checkLinks refuses a path through a symlink that an earlier guest may have left, to
// have another file overwritten.
func checkLinks(path string, files gofer.Config) error {
	w, err := reach.Survey(writablePaths(files))
	if err != nil {
		return err
	} else if dir, _ := unix.Getwd(); !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	return w.CheckLinks(path)
}

// keepTrace tells a monitor in this process where the trace goes, if anywhere.
func (r *Runtime) keepTrace(m *monitor.Monitor, id string, files gofer.Config) error {
	file, err := r.openTrace(id, files, m.Streams)
	m.TraceTo(r.TraceTo)
	m.KeepTrace(file)
	return err
}

// reservedOutputs has the paths of the trace and the report of `do`, but for devices and descriptors.
func (r *Runtime) reservedOutputs(options DoOptions) (paths []string) {
	for _, name := range []string{strings.ReplaceAll(r.Trace, "%ID%", "do"), options.report} {
		if path, err := filepath.Abs(name); name != "" && err == nil && !tracing.IsStream(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// AttachOptions are the flags of `trace`.
type AttachOptions struct {
	// Output is the path for JSON lines, or "-" for Stdout. Without one, Stdout gets text.
	Output string
	Stdout io.Writer

	// Detach ends the trace when it is closed.
	Detach <-chan struct{}
}

// Attach traces a container until it stops, or the options say so.
func (r *Runtime) Attach(id string, options AttachOptions) error {
	return r.with("trace", id, func(c *state.Container) error {
		return ask(c, func(client *boot.Client) (err error) {
			var file *os.File
			if options.Output != "" && options.Output != "-" {
				if file, err = tracing.Create(options.Output); err != nil {
					return fmt.Errorf("%s: %w", options.Output, err)
				}
				defer func() { err = cmp.Or(err, file.Close()) }()
			}
			feed, err := tracing.Open(client, id, r.TraceOnly)
			if err != nil {
				return err
			}
			defer feed.Close()
			if feed.Header.Container = id; c.Process != nil {
				feed.Header.Command = tracing.Command(c.Process.Args)
			}
			out := tracing.Text(options.Stdout)
			if file != nil {
				out, err = tracing.Replace(file, feed.Header)
			} else if options.Output != "" {
				out, err = tracing.JSON(options.Stdout, feed.Header)
			}
			if err != nil {
				return err
			}
			return follow(feed, out, options.Detach)
		})
	})
}

func follow(feed *tracing.Feed, out tracing.Output, detach <-chan struct{}) error {
	done := make(chan struct{})
	defer close(done)
	go func() {
		select {
		case <-detach:
			feed.Stop()
		case <-done:
		}
	}()
	lost, err := feed.Run(out)
	if err == nil && lost != "" {
		err = errors.New(lost)
	}
	if err != nil {
		return fmt.Errorf("the trace is incomplete: %w", err)
	}
	return nil
}

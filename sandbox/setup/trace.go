package setup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/reach"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/tracing"
	"github.com/redoubt-sandbox/redoubt/syscalls/observer"
)

func (f *Flags) checkTracing() error {
	if len(f.TraceOnly) > 0 {
		if _, err := observer.Select(f.TraceOnly); err != nil {
			return fmt.Errorf("--trace-only: %w", err)
		}
	}
	_, err := observer.NewExperiment(f.Deny, f.Fake)
	return err
}

// OpenTrace opens the file of --trace for a new container, or returns nil.
func (f *Flags) OpenTrace(id string, files gofer.Config, streams boot.Streams) (*os.File, error) {
	if f.Trace == "" {
		if len(f.TraceOnly) > 0 && !f.Strace {
			return nil, errors.New("--trace-only needs --trace FILE or --strace")
		}
		return nil, nil
	}
	path := strings.ReplaceAll(f.Trace, "%ID%", id)
	if path == "-" {
		return nil, errors.New("--trace -: standard output is the program's; name a file, or a descriptor such as /dev/fd/3 or /dev/stdout")
	}
	err := CheckLinks(path, files)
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

// CheckLinks refuses a path through a symlink that an earlier guest may have left, to
// have another file overwritten.
func CheckLinks(path string, files gofer.Config) error {
	w, err := reach.Survey(WritablePaths(files))
	if err != nil {
		return err
	} else if dir, _ := unix.Getwd(); !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	return w.CheckLinks(path)
}

// KeepTrace tells a monitor in this process where the trace goes, if anywhere.
func (f *Flags) KeepTrace(m *monitor.Monitor, id string, files gofer.Config) error {
	if m.TraceTo(f.TraceTo); f.Trace == "" && m.Traces() {
		return nil
	}
	file, err := f.OpenTrace(id, files, m.Streams)
	m.KeepTrace(file)
	return err
}

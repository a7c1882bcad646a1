package oci

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/terminal"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
)

// Attachments say how the caller is joined to a process that it starts.
type Attachments struct {
	// Detach leaves the process to a monitor of its own.
	Detach bool
	// PIDFile gets the PID of the monitor.
	PIDFile string
	// ConsoleSocket gets the master of a detached process's terminal.
	ConsoleSocket string
	// Descriptors has, for each of the guest's, one that this process inherited.
	Descriptors map[int]int
}

// streams returns the guest's descriptors.
func (a *Attachments) streams() (boot.Streams, error) {
	streams := boot.Streams{Standard: [3]int{0, 1, 2}}
	for _, guest := range slices.Sorted(maps.Keys(a.Descriptors)) {
		host := a.Descriptors[guest]
		// One that is close-on-exec was opened by this process, for itself.
		if flags, err := unix.FcntlInt(uintptr(host), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
			return streams, fmt.Errorf("descriptor %d is to be passed on, but is not open", host)
		}
		switch next := len(streams.Standard) + len(streams.Extra); {
		case guest < len(streams.Standard):
			streams.Standard[guest] = host
		case guest == next:
			streams.Extra = append(streams.Extra, host)
		default:
			return streams, fmt.Errorf("the program is to get descriptor %d but not %d; leave no gap", guest, next)
		}
	}
	return streams, nil
}

// checkStreams keeps a container's policies and audit log from a process that is added to it.
func (a *Attachments) checkStreams(c *state.Container) error {
	streams, err := a.streams()
	if err != nil {
		return err
	}
	return setup.CheckStreams(streams, cmp.Or(c.Policy, new(state.Policy)).Files, c.AuditLog)
}

// checkTerminal checks the flags against process.terminal.
func (a *Attachments) checkTerminal(wanted bool) error {
	switch socket := a.ConsoleSocket != ""; {
	case socket && !a.Detach:
		return errors.New("--console-socket needs --detach")
	case socket && !wanted:
		return errors.New("--console-socket is given, but process.terminal is false")
	case wanted && a.Detach && !socket:
		return errors.New("process.terminal is true, so --console-socket must say where the terminal goes; or set it to false")
	}
	return nil
}

// join gives a monitor in this process the caller's streams, and its terminal if one is wanted.
func (a *Attachments) join(m *monitor.Monitor, wantTerminal bool) (err error) {
	if m.Streams, err = a.streams(); err != nil || !wantTerminal {
		return err
	}
	found, err := m.UseTerminal(true)
	if err == nil && !found {
		err = errors.New("process.terminal is true, but no standard stream is a terminal; set it to false")
	}
	return err
}

// A handover is the streams of a detached monitor.
type handover struct {
	streams boot.Streams
	console *terminal.Console // nil without a terminal
}

func (a *Attachments) handOver(process *specs.Process) (h handover, err error) {
	if h.streams, err = a.streams(); err != nil || !process.Terminal {
		return h, err
	}
	if h.console, err = terminal.NewConsole(a.ConsoleSocket, process.ConsoleSize); err == nil {
		h.streams.Standard = [3]int{h.console.Slave, h.console.Slave, h.console.Slave}
	}
	return h, err
}

// complete gives the engine the terminal and the PID, and lets the monitor remain.
func (h handover) complete(d *monitor.Detached, pidFile string) error {
	if h.console != nil {
		if err := h.console.Deliver(); err != nil {
			return err
		}
	}
	if err := writePID(pidFile, d.PID); err != nil {
		return err
	}
	err := d.Remain()
	if err != nil && pidFile != "" {
		_ = os.Remove(pidFile)
	}
	return err
}

func (h handover) close() {
	if h.console != nil {
		h.console.Close()
	}
}

// outputIsCaptured reports whether standard output and error are one pipe. That is
// how a shim collects a command's messages, and it waits for the pipe's end.
func outputIsCaptured() bool {
	var out, errs unix.Stat_t
	return unix.Fstat(1, &out) == nil && unix.Fstat(2, &errs) == nil &&
		out.Mode&unix.S_IFMT == unix.S_IFIFO && out.Dev == errs.Dev && out.Ino == errs.Ino
}

// writePID makes a file appear whole. An empty path is no file.
func writePID(path string, pid int) error {
	if path == "" {
		return nil
	}
	draft := filepath.Join(filepath.Dir(path), fmt.Sprintf(".%s.%d", filepath.Base(path), os.Getpid()))
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		_, err = file.WriteString(strconv.Itoa(pid))
		if err = errors.Join(err, file.Close()); err == nil {
			err = os.Rename(draft, path)
		}
		if err != nil {
			_ = os.Remove(draft)
		}
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return fmt.Errorf("pid file %s: %w", path, errno)
	}
	return err
}

package monitor

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/journal"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/tracing"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// maxEvent holds two paths of which every byte is escaped.
const maxEvent = 64 << 10

// A recorder hears what the gofer, the broker and the Sentry report.
type recorder struct {
	// file is the audit log, or nil. These three are set before anything is heard.
	file *os.File
	hear func(journal.Entry)
	log  *journal.Log

	readers sync.WaitGroup

	mu      sync.Mutex
	sockets []int
	denials journal.Summary
	err     error  // why the log is incomplete
	abort   func() // ends the guest, once there is one
}

// KeepLog takes over an audit log, which journal.Open has opened, or nil. It comes before Create.
func (m *Monitor) KeepLog(file *os.File) { m.recorder.file = file }

// OnAudit has hear called, one call at a time, with all that an audit log would get. It
// comes before Create. hear may be nil.
func (m *Monitor) OnAudit(hear func(journal.Entry)) { m.recorder.hear = hear }

// wantsAll reports whether more than denials are to be reported.
func (r *recorder) wantsAll() bool { return r.file != nil || r.hear != nil }

// auditSocket returns a blocking socket for a child's audit.Reporter, and whether that
// is to report all events. The caller closes it once the child has a copy.
func (m *Monitor) auditSocket() (socket int, all bool, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, false, fmt.Errorf("make a socket for the audit: %w", err)
	}
	r := &m.recorder
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sockets = append(r.sockets, pair[0])
	r.readers.Go(func() { r.read(pair[0]) })
	return pair[1], r.wantsAll(), nil
}

func (r *recorder) read(socket int) {
	// Most runs report nothing, and need no buffer.
	var packet []byte
	for {
		size, _, err := unix.Recvfrom(socket, packet, unix.MSG_TRUNC|peekIf(packet == nil))
		switch {
		case err == unix.EINTR:
		case err != nil || size == 0:
			return
		case packet == nil:
			packet = make([]byte, maxEvent)
		default:
			var e audit.Event
			if err := json.Unmarshal(packet[:min(size, maxEvent)], &e); err != nil {
				r.fail(fmt.Errorf("a report makes no sense: %w", err))
			} else {
				r.add(journal.Entry{Event: e})
			}
		}
	}
}

func peekIf(peek bool) int {
	if peek {
		return unix.MSG_PEEK
	}
	return 0
}

func (r *recorder) add(e journal.Entry) {
	r.mu.Lock()
	r.denials.Add(e.Event)
	var err error
	if r.log != nil {
		err = r.log.Write(e)
	}
	if r.hear != nil {
		e.Time = time.Now()
		r.hear(e)
	}
	r.mu.Unlock()
	if err != nil {
		r.fail(err)
	}
}

// fail keeps a guest from going on unrecorded.
func (r *recorder) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.log == nil || r.err != nil {
		return
	}
	r.err = fmt.Errorf("the sandbox was stopped, because its audit log cannot be kept: %w", err)
	if r.abort != nil {
		r.abort()
	}
}

// drain returns once all that has been reported is recorded. It may be called again.
func (r *recorder) drain() {
	r.mu.Lock()
	sockets := r.sockets
	r.sockets = nil
	r.mu.Unlock()
	for _, socket := range sockets {
		// What is queued can still be read, without waiting for the writer to be gone.
		_ = unix.Shutdown(socket, unix.SHUT_RD)
	}
	r.readers.Wait()
	for _, socket := range sockets {
		unix.Close(socket)
	}
}

// beginRecord opens the run's part of the log, before anything can be reported.
func (m *Monitor) beginRecord(c *Container) error {
	r := &m.recorder
	if !r.wantsAll() {
		return nil
	} else if r.log = journal.NewLog(r.file, c.Guest.ID); r.file == nil {
		r.log = journal.NewLog(io.Discard, c.Guest.ID)
	}
	start := audit.Event{Kind: journal.Start, Path: audit.TextOf(c.Guest.Process.Dir)}
	for _, arg := range c.Guest.Process.Args {
		start.Args = append(start.Args, audit.TextOf(arg))
	}
	r.add(journal.Entry{Event: start})
	return r.err
}

// followPrograms logs those that the Sentry says it runs.
func (m *Monitor) followPrograms() error {
	feed, err := tracing.Open(m.client, m.id, []string{"none"})
	if err != nil {
		return m.explain(err)
	}
	record := func(e *trace.Event) {
		if e.Kind != trace.Exec {
			return
		}
		// A trace's text is escaped as an event's is.
		program := audit.Event{Kind: audit.Program, Path: audit.Text(e.Program)}
		for _, arg := range e.Args {
			program.Args = append(program.Args, audit.Text(arg))
		}
		m.recorder.add(journal.Entry{Event: program, PID: int32(e.PID)})
	}
	m.tracer.follow(func() {
		if lost, _ := feed.Run(tracing.Func(record)); lost != "" {
			if phase, err := m.client.Phase(m.id); err == nil && phase != boot.PhaseStopped {
				m.recorder.fail(errors.New(lost))
			}
		}
	})
	return nil
}

// armRecord makes a log that fails end the guest, which has been created.
func (m *Monitor) armRecord() error {
	r := &m.recorder
	if r.log == nil {
		return nil
	} else if err := m.followPrograms(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abort = m.abort
	return r.err
}

// awaitReports lets the gofer of a guest that was cut off say what it had changed.
func (m *Monitor) awaitReports() {
	if m.recorder.log == nil {
		return
	}
	m.abort()
	select {
	case <-m.gofer.Ended():
	case <-time.After(patience): // Even a kill does not end one that a filesystem holds up.
	}
}

// endRecord closes the run's part of the log, and tells the user what was denied. It
// fails if the log is incomplete.
func (m *Monitor) endRecord(exit boot.Exit) error {
	r := &m.recorder
	r.drain()
	r.add(journal.Entry{Event: audit.Event{Kind: journal.End}, Status: new(int(exit.Status)), TimedOut: m.warden.timedOut})
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, line := range slices.Concat(r.log.Unwritten(), r.denials.Lines(exit.Status != 0), m.warden.reached) {
		m.Tell(line)
	}
	return r.err
}

func (r *recorder) close() {
	r.drain()
	if r.file != nil {
		r.file.Close()
	}
}

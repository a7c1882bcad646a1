package monitor

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/logs"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/namespace"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// statusFailed is the exit status of a monitor that has none from its guest.
const statusFailed = 128

// A detachedMonitor is a process that Launch started.
type detachedMonitor struct {
	*Monitor
	job        assignment
	late       *lateStreams
	removeExec func()
}

// detachedMain returns the process's exit status.
func detachedMain() int {
	// The local zone is read on first use, when /etc may be the guest's.
	time.Local = time.UTC
	var d detachedMonitor
	launcher := os.NewFile(launcherFD, "launcher")
	unix.CloseOnExec(launcherFD)
	if gob.NewDecoder(launcher).Decode(&d.job) != nil {
		return statusFailed
	}
	log := &logs.Log{File: os.Stderr}
	if d.job.LogName != "" {
		log = &logs.Log{File: os.NewFile(logFD, d.job.LogName), JSON: d.job.LogJSON}
	}
	var answer outcome
	var err error
	if d.Monitor, err = New(d.job.Options, log); err == nil {
		defer d.close()
		err = d.begin()
		answer.PID = d.pid
	}
	if err != nil {
		answer.Error = err.Error()
		if failure, ok := errors.AsType[*boot.Failure](err); ok {
			answer.Status = failure.Status
		}
	}
	if gob.NewEncoder(launcher).Encode(answer) != nil || err != nil {
		return statusFailed
	}
	if n, _ := launcher.Read(make([]byte, 1)); n == 0 {
		return statusFailed
	}
	launcher.Close()

	exit, err := d.Wait()
	if d.late != nil {
		d.late.drain()
	}
	if err != nil {
		log.Print("error", err.Error())
		return statusFailed
	}
	return int(exit.Status)
}

func (d *detachedMonitor) close() {
	d.Close()
	if d.removeExec != nil {
		d.removeExec()
	}
}

func (d *detachedMonitor) begin() error {
	d.role = background
	if d.job.AuditLog != "" {
		unix.CloseOnExec(auditFD)
		d.KeepLog(os.NewFile(auditFD, d.job.AuditLog))
	}
	if d.job.Trace != "" {
		unix.CloseOnExec(traceFD)
		d.KeepTrace(os.NewFile(traceFD, d.job.Trace))
	}
	for i := range d.job.Extra {
		d.Streams.Extra = append(d.Streams.Extra, extraFD+i)
	}
	if d.job.OwnPIDs {
		if err := namespace.MountProc(); err != nil {
			return err
		}
	}
	record, err := state.At(d.job.Record)
	if err != nil {
		return err
	}
	if d.job.Terminal {
		if _, err := d.UseTerminal(true); err != nil {
			return err
		} else if d.terminal == nil {
			return errors.New("the terminal has been hung up")
		} else if err := d.terminal.Seize(); err != nil {
			return err
		}
	}
	if d.job.Exec != nil {
		if d.removeExec, err = record.AddExec(); err == nil {
			_, err = d.Exec(record, *d.job.Exec)
		}
	} else {
		err = d.create(record)
	}
	if err == nil {
		err = d.letGo()
	}
	if err == nil && d.job.Root != nil {
		err = namespace.BecomeContainer(d.job.Root)
	}
	return err
}

func (d *detachedMonitor) create(record *state.Container) (err error) {
	if record.LateStreams {
		if d.late, err = d.awaitStreams(record); err != nil {
			return err
		}
		defer d.late.sent()
	}
	return d.Create(d.job.Container, record)
}

// letGo closes this process's copies of the guest's streams, so that their other
// ends see the guest close them. Standard error remains, for a report of a crash.
func (d *detachedMonitor) letGo() error {
	for _, fd := range d.Streams.Extra {
		unix.Close(fd)
	}
	if d.job.Terminal {
		return nil
	}
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", os.DevNull, err)
	}
	defer unix.Close(null)
	return errors.Join(unix.Dup3(null, 0, 0), unix.Dup3(null, 1, 0))
}

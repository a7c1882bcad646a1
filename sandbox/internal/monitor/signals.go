package monitor

import (
	"os"
	"os/signal"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
)

// catchSignals queues the signals that are for the guest, if any are.
func (m *Monitor) catchSignals() chan os.Signal {
	if m.role == Embedded {
		return nil
	}
	signals := make(chan os.Signal, 64)
	if m.role == background {
		signal.Notify(signals)
		// These concern this process itself.
		signal.Reset(unix.SIGCHLD, unix.SIGURG)
		return signals
	}
	for _, sig := range []os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2,
		unix.SIGALRM, unix.SIGWINCH, unix.SIGTSTP, unix.SIGCONT,
	} {
		// Under nohup, or in the background of a script, some are meant to be ignored.
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	return signals
}

func releaseSignals(signals chan os.Signal) {
	signal.Stop(signals)
	close(signals)
}

func (m *Monitor) forwardSignals() {
	for sig := range m.signals {
		switch sig := sig.(unix.Signal); {
		case sig == unix.SIGWINCH && m.terminal != nil:
			m.resize()
		case m.role != background:
			m.forwardAsJob(sig)
		case sig != unix.SIGPIPE: // That one is from this process's own writes.
			m.signal(boot.ToProcess, sig)
		}
	}
}

// signal and resize fail only once the guest has gone, which Wait reports.
func (m *Monitor) signal(to boot.Target, sig unix.Signal) { _ = m.client.Signal(m.id, to, m.pid, sig) }
func (m *Monitor) resize()                                { _ = m.client.Resize(m.terminal.Size()) }

// forwardAsJob makes the guest behave as the job that a shell takes this process for.
func (m *Monitor) forwardAsJob(sig unix.Signal) {
	if sig == unix.SIGINT || sig == unix.SIGQUIT || sig == unix.SIGHUP || sig == unix.SIGTERM {
		m.tracer.hurry()
	}
	switch sig {
	case unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGWINCH:
		m.signal(boot.ToJob, sig)
	case unix.SIGTSTP:
		// The guest's job has no shell inside the sandbox. It is an orphan there, so
		// SIGTSTP would not stop it.
		m.signal(boot.ToJob, unix.SIGSTOP)
		if m.terminal != nil {
			m.terminal.Suspend()
		}
		suspend()
		// The host discards the signal if this job is an orphan too, and then no
		// SIGCONT comes.
		fallthrough
	case unix.SIGCONT:
		if m.terminal != nil {
			m.terminal.Resume()
			m.resize()
		}
		m.signal(boot.ToJob, unix.SIGCONT)
	default:
		m.signal(boot.ToProcess, sig)
	}
}

// suspend takes SIGTSTP's default action, which package signal cannot give back.
func suspend() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var byDefault, caught [4]uint64 // struct sigaction
	swap := func(action, old *[4]uint64) {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTSTP), uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(old)), 8, 0, 0)
	}
	swap(&byDefault, &caught)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGTSTP)
	swap(&caught, nil)
}

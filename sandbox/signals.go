package sandbox

import (
	"os"
	"os/signal"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
)

// catchSignals queues the signals that are for the guest.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 32)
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

func (s *supervisor) forwardSignals() {
	for sig := range s.signals {
		s.forward(sig.(unix.Signal))
	}
}

func (s *supervisor) forward(sig unix.Signal) {
	// A send fails only once the Sentry has gone, which run reports.
	send := func(target boot.Target, sig unix.Signal) {
		_ = s.control.Signal("", target, 0, sig)
	}
	resize := func() { _ = s.control.Resize(s.terminal.Size()) }
	switch sig {
	case unix.SIGINT, unix.SIGQUIT, unix.SIGHUP:
		send(boot.ToJob, sig)
	case unix.SIGWINCH:
		if s.terminal != nil {
			resize()
		} else {
			send(boot.ToJob, sig)
		}
	case unix.SIGTSTP:
		// The guest's job has no shell inside the sandbox. It is an orphan there, so
		// SIGTSTP would not stop it.
		send(boot.ToJob, unix.SIGSTOP)
		if s.terminal != nil {
			s.terminal.Suspend()
		}
		suspend()
		// The host discards the signal if this job is an orphan too, and then no
		// SIGCONT comes.
		fallthrough
	case unix.SIGCONT:
		if s.terminal != nil {
			s.terminal.Resume()
			resize()
		}
		send(boot.ToJob, unix.SIGCONT)
	default:
		send(boot.ToProcess, sig)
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

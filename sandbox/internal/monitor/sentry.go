package monitor

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
)

// A newSentry is a Sentry that waits for its Config, or the reason why there is none.
type newSentry struct {
	process  *child.Process
	config   *os.File
	channel  int
	flushLog func()
	err      error
}

// Anticipate starts the Sentry that Create will probably need. Its runtime then
// starts up while the caller works out what the container is to be.
func (m *Monitor) Anticipate() {
	if m.coming != nil || m.sentry != nil {
		return
	}
	coming := make(chan newSentry, 1)
	m.coming = coming
	go func() {
		var s newSentry
		if err := m.startSentry(&s); err != nil {
			s.err = fmt.Errorf("start the Sentry: %w", err)
		}
		coming <- s
	}()
}

// awaitSentry makes a new Sentry the guest's.
func (m *Monitor) awaitSentry() error {
	if m.sentry != nil {
		return nil
	}
	m.Anticipate()
	s := <-m.coming
	if m.coming = nil; s.err != nil {
		return s.err
	}
	m.sentry, m.configPipe, m.flushLog = s.process, s.config, s.flushLog
	m.connect(s.channel)
	return nil
}

// SentryPID returns that of the Sentry which Create is to use.
func (m *Monitor) SentryPID() (int, error) {
	if err := m.awaitSentry(); err != nil {
		return 0, err
	}
	return m.sentry.PID, nil
}

// dropSentry ends one that was anticipated in vain.
func (m *Monitor) dropSentry() {
	if m.coming == nil {
		return
	}
	s := <-m.coming
	if m.coming = nil; s.err == nil {
		s.process.Kill()
		s.config.Close()
		unix.Close(s.channel)
		if m.role == Embedded {
			s.process.Wait()
		}
	}
}

func (m *Monitor) startSentry(s *newSentry) error {
	attr, err := child.Unprivileged()
	if err != nil {
		return err
	}
	device, err := m.config.Platform.OpenDevice()
	if err != nil {
		return err
	} else if device != child.Closed {
		defer unix.Close(device)
	}
	log, lent, flush, err := m.logFile.Lend(m.role != Embedded)
	if err != nil {
		return err
	}
	defer lent()
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	defer unix.Close(pipe[0])
	near, far, err := boot.NewChannel()
	if err != nil {
		unix.Close(pipe[1])
		return err
	}
	defer unix.Close(far)
	// Descriptor 1 is filled, or Go's runtime would open the host's /dev/null.
	files := []int{boot.ConfigFD: pipe[0], 1: pipe[0], boot.LogFD: int(log.Fd()), boot.ControlFD: far, boot.DeviceFD: device}
	if s.process, err = child.Start(child.Spec{Name: sentryName, Files: files, Attr: attr}); err != nil {
		unix.Close(pipe[1])
		unix.Close(near)
		return err
	}
	s.config, s.channel, s.flushLog = os.NewFile(uintptr(pipe[1]), "Sentry's configuration"), near, flush
	m.log.Debug("started the Sentry")
	return nil
}

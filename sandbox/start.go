package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
)

// The names that the host's ps shows, and by which Init knows its process.
const (
	sentryName = "redoubt-sentry"
	goferName  = "redoubt-gofer"
)

// start starts the gofer and the Sentry side by side. The Sentry then waits for run.
func (s *supervisor) start(config boot.Container, exports []gofer.Export) error {
	s.container = config
	s.log.Debug("described the sandbox")

	sentryFiles := []int{boot.LogFD: int(s.logFile.Fd()), boot.ControlFD: 0}
	for stream := range 3 {
		var stat unix.Stat_t
		if unix.Fstat(stream, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			return fmt.Errorf("standard %s is a folder, which a sandbox may not hold; redirect it to a file", [...]string{"input", "output", "error"}[stream])
		}
	}

	var configPipe, reportPipe [2]int
	if err := unix.Pipe2(configPipe[:], unix.O_CLOEXEC); err != nil {
		return fmt.Errorf("make a pipe for the Sentry: %w", err)
	}
	s.configPipe, sentryFiles[boot.ConfigFD] = os.NewFile(uintptr(configPipe[1]), "Sentry's configuration"), configPipe[0]
	sentryFiles[1] = configPipe[0] // or Go's runtime would open the host's /dev/null
	defer unix.Close(configPipe[0])
	if err := unix.Pipe2(reportPipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return fmt.Errorf("make a pipe for the gofer: %w", err)
	}
	s.goferReport = reportPipe[0]
	defer unix.Close(reportPipe[1])
	control, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("make a socket for the Sentry: %w", err)
	}
	events := boot.Events{Notice: s.tell}
	if s.terminal != nil {
		events.InputWanted, events.Stopped = s.terminal.TakeKeyboard, func() { s.signals <- unix.SIGTSTP }
	}
	s.control, sentryFiles[boot.ControlFD] = boot.NewClient(control[0], events), control[1]
	defer unix.Close(control[1])
	files, err := gofer.Socketpair()
	if err != nil {
		return err
	}
	s.goferSocket = files[0]
	defer unix.Close(files[1])

	var (
		others     sync.WaitGroup
		goferError error
	)
	others.Go(func() {
		s.gofer, goferError = startGofer(exports, &config.Process.Credentials, files[1], reportPipe[1])
		s.log.Debug("started the gofer")
	})
	others.Go(func() { s.signals = catchSignals() })
	attr, err := child.Unprivileged()
	if err == nil {
		s.sentry, err = child.Start(child.Spec{Name: sentryName, Files: sentryFiles, Attr: attr})
	}
	if err != nil {
		err = fmt.Errorf("start the Sentry: %w", err)
	}
	s.log.Debug("started the Sentry")
	others.Wait()
	return cmp.Or(err, goferError)
}

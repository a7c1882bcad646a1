package boot

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

// LogConfig is what the processes of a sandbox must agree on to share a log.
type LogConfig struct {
	Debug bool

	// Start is the zero of the timeline.
	Start time.Time

	// Terminal says that the log is a terminal, which may be in raw mode.
	Terminal bool
}

// NewLog returns the logger of one process. Warnings are always shown.
func (c LogConfig) NewLog(out io.Writer, process string) *logrus.Logger {
	log := &logrus.Logger{Out: out, Formatter: lineFormat{c, process}, Level: logrus.InfoLevel}
	if c.Debug {
		log.Level = logrus.DebugLevel
	}
	return log
}

type lineFormat struct {
	LogConfig
	process string
}

// Format implements logrus.Formatter.
func (f lineFormat) Format(e *logrus.Entry) ([]byte, error) {
	line := fmt.Appendf(nil, "redoubt %9.3fms %s: ", e.Time.Sub(f.Start).Seconds()*1e3, f.process)
	if e.Level <= logrus.WarnLevel {
		line = fmt.Appendf(line, "%s: ", e.Level)
	}
	line = append(line, e.Message...)
	if f.Terminal {
		line = append(line, '\r')
	}
	return append(line, '\n'), nil
}

// muteLibraries disconnects the os.Stderr that packages took as they started. A peer's
// packet can make the TCP/IP library print there. That would land among the guest's
// output or, once its reader has gone, kill the Sentry with SIGPIPE.
func muteLibraries() {
	taken := os.Stderr
	os.Stderr = new(*taken)
	*taken = *os.Stdin // It is open only for reading.
}

// logWriter writes to LogFD. Unlike os.Stderr, it survives a reader that has
// gone, and waits for one that is slow even if the descriptor does not block.
type logWriter struct{}

func (logWriter) Write(line []byte) (int, error) {
	for rest := line; len(rest) > 0; {
		switch n, err := unix.Write(LogFD, rest); err {
		case nil:
			rest = rest[n:]
		case unix.EAGAIN, unix.EINTR:
			_, _ = unix.Ppoll([]unix.PollFd{{Fd: LogFD, Events: unix.POLLOUT}}, nil, nil)
		default:
			rest = nil // There is nowhere to report it.
		}
	}
	return len(line), nil
}

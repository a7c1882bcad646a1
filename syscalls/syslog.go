package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func syslogCalls() []entry {
	return []entry{call3(unix.SYS_SYSLOG, syslog).partial("the log is always empty, and the console's settings return EPERM")}
}

// A syslogAction is one of unix.SYSLOG_ACTION_*.
type syslogAction int32

// syslog is as under kernel.dmesg_restrict: even reading takes CAP_SYSLOG.
func syslog(t *kernel.Task, action syslogAction, out guest.Addr, length int32) (int, error) {
	const smallestLog = 1 << 12
	if !t.Credentials().Can(unix.CAP_SYSLOG) {
		return 0, unix.EPERM
	}
	switch action {
	case unix.SYSLOG_ACTION_CLOSE, unix.SYSLOG_ACTION_OPEN, unix.SYSLOG_ACTION_CLEAR, unix.SYSLOG_ACTION_SIZE_UNREAD:
		return 0, nil
	case unix.SYSLOG_ACTION_SIZE_BUFFER:
		return smallestLog, nil
	case unix.SYSLOG_ACTION_CONSOLE_OFF, unix.SYSLOG_ACTION_CONSOLE_ON, unix.SYSLOG_ACTION_CONSOLE_LEVEL:
		return 0, unix.EPERM
	case unix.SYSLOG_ACTION_READ, unix.SYSLOG_ACTION_READ_ALL, unix.SYSLOG_ACTION_READ_CLEAR:
		switch {
		case out == 0 || length < 0:
			return 0, unix.EINVAL
		case action == unix.SYSLOG_ACTION_READ && length > 0:
			_ = t.Pause() // only a signal ends the wait for a message
			return 0, vfs.ErrRestartSys
		}
		return 0, nil
	}
	return 0, unix.EINVAL
}

package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/timerfd"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func timerfdCalls() []entry {
	return []entry{
		call2(unix.SYS_TIMERFD_CREATE, timerfdCreate).partial("the alarm clocks return EPERM"),
		call4(unix.SYS_TIMERFD_SETTIME, timerfdSettime).partial("TFD_TIMER_CANCEL_ON_SET does not notice a step of the host's clock"),
		call2(unix.SYS_TIMERFD_GETTIME, timerfdGettime),
	}
}

func timerfdCreate(t *kernel.Task, id clockID, flags vfs.OpenFlags) (vfs.FD, error) {
	if !flags.Within(unix.TFD_CLOEXEC | unix.TFD_NONBLOCK) {
		return 0, unix.EINVAL
	}
	switch id {
	case unix.CLOCK_REALTIME, unix.CLOCK_MONOTONIC, unix.CLOCK_BOOTTIME:
		return addEventFile(t, "timerfd", flags, timerfd.New(t.Kernel(), kernel.HostClock(id)))
	case unix.CLOCK_REALTIME_ALARM, unix.CLOCK_BOOTTIME_ALARM:
		return 0, unix.EPERM
	}
	return 0, unix.EINVAL
}

// useTimerfd returns the setting that use finds on the timer behind fd.
func useTimerfd(t *kernel.Task, fd vfs.FD, use func(*timerfd.Timer) kernel.TimerSetting) (found unix.ItimerSpec, err error) {
	err = onFileOf(t, fd, unix.EINVAL, func(_ *vfs.File, timer *timerfd.Timer) error {
		found = asItimerspec(use(timer))
		return nil
	})
	return found, err
}

func timerfdSettime(t *kernel.Task, fd vfs.FD, flags timerFlags, in guest.Ptr[unix.ItimerSpec], out returned[unix.ItimerSpec]) (int, error) {
	setting, err := loadTimerSetting(t, in)
	if err != nil {
		return 0, err
	}
	if flags&^(unix.TFD_TIMER_ABSTIME|unix.TFD_TIMER_CANCEL_ON_SET) != 0 {
		return 0, unix.EINVAL
	}
	old, err := useTimerfd(t, fd, func(timer *timerfd.Timer) kernel.TimerSetting { return timer.Set(setting, flags.absolute()) })
	if err != nil {
		return 0, err
	}
	return 0, out.StoreIfSet(t, old)
}

func timerfdGettime(t *kernel.Task, fd vfs.FD, out returned[unix.ItimerSpec]) (int, error) {
	current, err := useTimerfd(t, fd, (*timerfd.Timer).Get)
	if err != nil {
		return 0, err
	}
	return 0, out.Store(t, current)
}

package syscalls

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func adjtimexCalls() []entry {
	const limits = "reports a clock that nothing in the sandbox steers, whatever the host does; a change returns EPERM, even with CAP_SYS_TIME"
	return []entry{
		call1(unix.SYS_ADJTIMEX, adjtimex).partial(limits),
		call2(unix.SYS_CLOCK_ADJTIME, clockAdjtime).partial(limits),
	}
}

func adjtimex(t *kernel.Task, p guest.Ptr[unix.Timex]) (int, error) {
	return clockAdjtime(t, unix.CLOCK_REALTIME, p)
}

func clockAdjtime(t *kernel.Task, id clockID, p guest.Ptr[unix.Timex]) (int, error) {
	const oldStyle = unix.ADJ_OFFSET_SINGLESHOT &^ unix.ADJ_OFFSET
	request, err := p.Load(t)
	if err != nil {
		return 0, err
	}
	if _, err := id.find(t); err != nil {
		return 0, err
	}
	switch modes := request.Modes; {
	case id != unix.CLOCK_REALTIME:
		return 0, unix.EOPNOTSUPP
	case modes&oldStyle != 0 && modes&unix.ADJ_OFFSET == 0:
		return 0, unix.EINVAL
	case modes != 0 && modes != unix.ADJ_OFFSET_SS_READ:
		return 0, unix.EPERM
	}
	// These are Linux's values until a time daemon sets them.
	const unknownError, tolerance = 16_000_000, 500 << 16
	now := kernel.HostClock(unix.CLOCK_REALTIME).Now()
	return unix.TIME_ERROR, p.Store(t, unix.Timex{
		Modes: request.Modes, Maxerror: unknownError, Esterror: unknownError, Status: unix.STA_UNSYNC,
		Constant: 2, Precision: 1, Tolerance: tolerance, Time: asTimeval(now), Tick: kernel.ClockTick.Microseconds(),
		Tai: int32((kernel.HostClock(unix.CLOCK_TAI).Now() - now).Round(time.Second) / time.Second),
	})
}

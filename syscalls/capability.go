package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func capabilityCalls() []entry {
	return []entry{
		call2(unix.SYS_CAPGET, capget),
		call2(unix.SYS_CAPSET, capset),
	}
}

// loadCapHeader returns the thread that a header names, and how many 32-bit
// words its version gives each set. For an unknown version it stores the current
// one, and fails with EINVAL.
func loadCapHeader(t *kernel.Task, p guest.Ptr[unix.CapUserHeader]) (tid kernel.PID, words int, err error) {
	header, err := p.Load(t)
	if err != nil {
		return 0, 0, err
	}
	switch header.Version {
	case unix.LINUX_CAPABILITY_VERSION_1:
		return kernel.PID(header.Pid), 1, nil
	case unix.LINUX_CAPABILITY_VERSION_2, unix.LINUX_CAPABILITY_VERSION_3:
		return kernel.PID(header.Pid), 2, nil
	}
	if err := guest.Ptr[uint32](p).Store(t, unix.LINUX_CAPABILITY_VERSION_3); err != nil {
		return 0, 0, err
	}
	return 0, 0, unix.EINVAL
}

func capget(t *kernel.Task, header guest.Ptr[unix.CapUserHeader], out guest.Ptr[unix.CapUserData]) (int, error) {
	tid, words, err := loadCapHeader(t, header)
	switch {
	case out == 0 && (err == nil || err == unix.EINVAL):
		return 0, nil // a question about the version
	case err != nil:
		return 0, err
	case tid < 0:
		return 0, unix.EINVAL
	}
	target, err := taskOrSelf(t, tid)
	if err != nil {
		return 0, err
	}
	c := target.Credentials()
	data := make([]unix.CapUserData, words)
	for i := range data {
		data[i] = unix.CapUserData{
			Effective:   uint32(c.Effective >> (32 * i)),
			Permitted:   uint32(c.Permitted >> (32 * i)),
			Inheritable: uint32(c.Inheritable >> (32 * i)),
		}
	}
	return 0, out.StoreSlice(t, data)
}

func capset(t *kernel.Task, header guest.Ptr[unix.CapUserHeader], in guest.Ptr[unix.CapUserData]) (int, error) {
	tid, words, err := loadCapHeader(t, header)
	if err != nil {
		return 0, err
	}
	if tid != 0 && tid != t.TID() {
		return 0, unix.EPERM
	}
	data, err := in.LoadSlice(t, words)
	if err != nil {
		return 0, err
	}
	var effective, permitted, inheritable auth.CapSet
	for i, d := range data {
		effective |= auth.CapSet(d.Effective) << (32 * i)
		permitted |= auth.CapSet(d.Permitted) << (32 * i)
		inheritable |= auth.CapSet(d.Inheritable) << (32 * i)
	}
	return identityChange{t}.to(t.Credentials().SetCapabilities(effective, permitted, inheritable))
}

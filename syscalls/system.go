package syscalls

import (
	"bytes"
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func systemCalls() []entry {
	return []entry{
		call1(unix.SYS_UNAME, uname),
		call2(unix.SYS_SETHOSTNAME, sethostname),
		call2(unix.SYS_SETDOMAINNAME, setdomainname),
		call1(unix.SYS_SYSINFO, sysinfo).partial("uptime is the host's, and so is memory unless the container has a limit"),
		call3(unix.SYS_GETRANDOM, getrandom),
		call1(unix.SYS_PERSONALITY, personality).partial("any value is kept, but only PER_LINUX32, ADDR_NO_RANDOMIZE and STICKY_TIMEOUTS have an effect"),
	}
}

// maxSystemName is the longest text in a field of struct utsname.
const maxSystemName = 64

func uname(t *kernel.Task, out guest.Ptr[unix.Utsname]) (int, error) {
	var u unix.Utsname
	copy(u.Sysname[:], "Linux")
	copy(u.Nodename[:maxSystemName], t.Namespaces().UTS.Hostname())
	copy(u.Release[:], kernel.Release)
	copy(u.Version[:], kernel.Version)
	if t.Attributes().Personality.IsLinux32() {
		copy(u.Machine[:], "i686")
	} else {
		copy(u.Machine[:], "x86_64")
	}
	copy(u.Domainname[:maxSystemName], t.Namespaces().UTS.Domainname())
	return 0, out.Store(t, u)
}

func setSystemName(t *kernel.Task, in guest.Ptr[byte], length uint32, set func(string)) (int, error) {
	switch {
	case !t.Credentials().CanIn(t.Namespaces().UTS.Owner(), unix.CAP_SYS_ADMIN):
		return 0, unix.EPERM
	case length > maxSystemName:
		return 0, unix.EINVAL
	}
	name, err := in.LoadSlice(t, int(length))
	if err != nil {
		return 0, err
	}
	name, _, _ = bytes.Cut(name, []byte{0})
	set(string(name))
	return 0, nil
}

func sethostname(t *kernel.Task, in guest.Ptr[byte], length uint32) (int, error) {
	return setSystemName(t, in, length, t.Namespaces().UTS.SetHostname)
}

func setdomainname(t *kernel.Task, in guest.Ptr[byte], length uint32) (int, error) {
	return setSystemName(t, in, length, t.Namespaces().UTS.SetDomainname)
}

func sysinfo(t *kernel.Task, out guest.Ptr[unix.Sysinfo_t]) (int, error) {
	info, err := t.Container().Sysinfo()
	if err != nil {
		return 0, err
	}
	// What else runs on the host is none of the guest's business.
	info.Procs = uint16(t.Kernel().TaskCount())
	for i, load := range t.Kernel().LoadAverage() {
		info.Loads[i] = uint64(load * (1 << unix.SI_LOAD_SHIFT))
	}
	return 0, out.Store(t, info)
}

// randomFlags is a set of unix.GRND_*.
type randomFlags uint32

// getrandom gives the same bytes for all flags, as Linux does once it has booted.
func getrandom(t *kernel.Task, out guest.Addr, size uint64, flags randomFlags) (int, error) {
	const exclusive = unix.GRND_RANDOM | unix.GRND_INSECURE
	if flags&^(unix.GRND_NONBLOCK|exclusive) != 0 || flags&exclusive == exclusive {
		return 0, unix.EINVAL
	}
	total, done := int(min(size, maxTransfer)), 0
	for done < total && (done == 0 || !t.Interrupted()) {
		buffer := t.Buffer(min(total-done, streamChunk))
		n, err := unix.Getrandom(buffer, 0)
		if err != nil {
			return progress(done, err)
		}
		n, err = t.CopyOut(out+guest.Addr(done), buffer[:n])
		if done += n; err != nil {
			return progress(done, err)
		}
	}
	return done, nil
}

func personality(t *kernel.Task, next kernel.Personality) (old kernel.Personality, _ error) {
	t.UpdateAttributes(func(a *kernel.Attributes) {
		if old = a.Personality; next != math.MaxUint32 {
			a.Personality = next
		}
	})
	return old, nil
}

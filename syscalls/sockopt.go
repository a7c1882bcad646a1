package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func socketOptionCalls() []entry {
	return []entry{
		call5(unix.SYS_GETSOCKOPT, getsockopt).
			partial("less common options return ENOPROTOOPT; TCP_INFO has zeros for what netstack does not measure"),
		call5(unix.SYS_SETSOCKOPT, setsockopt).
			partial("source-specific multicast, IP options, packet rings, eBPF filters and other less common options return ENOPROTOOPT; " +
				"a filter returns EINVAL if it uses BPF's extensions, and EOPNOTSUPP on TCP; SO_PEEK_OFF only on Unix sockets; " +
				"close never waits for SO_LINGER; read ignores SO_RCVLOWAT; TCP always acts as with TCP_NODELAY; " +
				"IP_MTU_DISCOVER limits a datagram's size but does not set DF; " +
				"SO_DEBUG, SO_DONTROUTE, SO_MARK, SO_NO_CHECK, SO_PASSSEC, SO_PRIORITY, IP_RECVOPTS, IP_RETOPTS and TCP's timestamps are only recorded"),
	}
}

// An optionLevel is one of unix.SOL_*. An optionName follows it.
type (
	optionLevel int32
	optionName  int32
)

func getsockopt(t *kernel.Task, fd vfs.FD, level optionLevel, name optionName, addr guest.Addr, length guest.Ptr[int32]) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	room, err := length.Load(t)
	if err != nil {
		return 0, err
	}
	if room < 0 {
		return 0, unix.EINVAL
	}
	if level == unix.SOL_SOCKET && name == unix.SO_GET_FILTER {
		return 0, storeSocketFilter(t, s.Settings().Filter, addr, room, length)
	}
	value, err := s.Option(t, socket.Option{Level: int32(level), Name: int32(name)})
	if err != nil {
		return 0, err
	}
	whole := level == unix.SOL_SOCKET && name == unix.SO_PEERGROUPS
	if measured := level == unix.SOL_NETLINK && name == unix.NETLINK_LIST_MEMBERSHIPS; (whole || measured) && len(value) > int(room) {
		// These two say how much room they need.
		if err := length.Store(t, int32(len(value))); err != nil || measured {
			return 0, err
		}
		return 0, unix.ERANGE
	}
	n, err := t.CopyOut(addr, value[:min(len(value), int(room))])
	if err != nil {
		return 0, err
	}
	return 0, length.Store(t, int32(n))
}

// storeSocketFilter answers SO_GET_FILTER, whose lengths count instructions.
func storeSocketFilter(t *kernel.Task, f *socket.Filter, addr guest.Addr, room int32, length guest.Ptr[int32]) error {
	source, count := f.Source()
	if room > 0 {
		if int(room) < count {
			return unix.EINVAL
		}
		if _, err := t.CopyOut(addr, source); err != nil {
			return err
		}
	}
	return length.Store(t, int32(count))
}

// maxSocketOption is the size of the largest value that any option reads: struct group_req.
const maxSocketOption = 136

func setsockopt(t *kernel.Task, fd vfs.FD, level optionLevel, name optionName, value optionValue, length int32) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	if length < 0 {
		return 0, unix.EINVAL
	}
	// Most options read only an int, whatever length they are told.
	data := make([]byte, min(int(length), maxSocketOption))
	n, err := t.CopyIn(guest.Addr(value), data)
	if n < min(len(data), 4) {
		return 0, err
	}
	return 0, s.SetOption(t, socket.Option{Level: int32(level), Name: int32(name)}, data[:n])
}

package socket

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// An Option is a level and a name, as in getsockopt.
type Option struct {
	Level, Name int32
}

// Settings is the options of SOL_SOCKET. They are immutable: a change makes a copy.
type Settings struct {
	switches uint64 // see bitOf

	SendBuffer, ReceiveBuffer   int
	SendTimeout, ReceiveTimeout time.Duration // zero waits for ever
	LowWater                    int
	Linger                      unix.Linger

	Filter *Filter

	priority, mark int32
}

// On reports whether a boolean option, one of unix.SO_*, is set.
func (s *Settings) On(name int32) bool { return s.switches&bitOf(name) != 0 }

// bitOf relies on there being no option 0: SO_TIMESTAMPNS_NEW, which is 64, takes its bit.
func bitOf(name int32) uint64 { return 1 << (name & 63) }

// timestampBits are the forms of timestamp, of which a socket has at most one.
const timestampBits = 1<<unix.SO_TIMESTAMP | 1<<unix.SO_TIMESTAMPNS | 1<<unix.SO_TIMESTAMP_NEW | 1<<(unix.SO_TIMESTAMPNS_NEW&63)

// WantsTimestamps reports whether Timestamp has a message to return.
func (s *Settings) WantsTimestamps() bool { return s.switches&timestampBits != 0 }

// Int is the value of an integer option.
func Int[T ~int | ~int32 | ~int64 | ~uint8 | ~uint32](v T) []byte { return Encode(int32(v)) }

// Bool is the value of a boolean option.
func Bool(on bool) []byte {
	if on {
		return Int(1)
	}
	return Int(0)
}

func isSwitch(name int32) bool {
	switch name {
	case unix.SO_DEBUG, unix.SO_REUSEADDR, unix.SO_REUSEPORT, unix.SO_DONTROUTE, unix.SO_BROADCAST,
		unix.SO_KEEPALIVE, unix.SO_OOBINLINE, unix.SO_NO_CHECK, unix.SO_PASSCRED, unix.SO_PASSSEC,
		unix.SO_TIMESTAMP, unix.SO_TIMESTAMPNS, unix.SO_TIMESTAMP_NEW, unix.SO_TIMESTAMPNS_NEW,
		unix.SO_RXQ_OVFL, unix.SO_LOCK_FILTER, unix.SO_SELECT_ERR_QUEUE:
		return true
	}
	return false
}

// Option answers for SOL_SOCKET, as for a socket that is not listening and has no peer.
func (b *Base) Option(_ vfs.Caller, o Option) ([]byte, error) {
	if o.Level != unix.SOL_SOCKET {
		return nil, unix.EOPNOTSUPP
	}
	s := b.Settings()
	if isSwitch(o.Name) {
		return Bool(s.On(o.Name)), nil
	}
	switch o.Name {
	case unix.SO_DOMAIN:
		return Int(b.kind.Family), nil
	case unix.SO_TYPE:
		return Int(b.kind.Type), nil
	case unix.SO_PROTOCOL:
		return Int(b.kind.Protocol), nil
	case unix.SO_ERROR:
		return Int(int(b.pending.Swap(0))), nil
	case unix.SO_ACCEPTCONN, unix.SO_BINDTOIFINDEX:
		return Int(0), nil
	case unix.SO_BINDTODEVICE:
		return nil, nil
	case unix.SO_MARK:
		return Int(s.mark), nil
	case unix.SO_COOKIE:
		return Encode(b.Identity().Inode), nil
	case unix.SO_PEERGROUPS:
		return nil, unix.ENODATA
	case unix.SO_PEEK_OFF:
		return nil, unix.EOPNOTSUPP
	case unix.SO_PEERCRED:
		return Encode(unix.Ucred{Uid: math.MaxUint32, Gid: math.MaxUint32}), nil
	case unix.SO_SNDBUF:
		return Int(s.SendBuffer), nil
	case unix.SO_RCVBUF:
		return Int(s.ReceiveBuffer), nil
	case unix.SO_SNDLOWAT:
		return Int(1), nil
	case unix.SO_RCVLOWAT:
		return Int(s.LowWater), nil
	case unix.SO_PRIORITY:
		return Int(s.priority), nil
	case unix.SO_LINGER:
		return Encode(s.Linger), nil
	case unix.SO_SNDTIMEO, unix.SO_SNDTIMEO_NEW:
		return encodeTimeout(s.SendTimeout), nil
	case unix.SO_RCVTIMEO, unix.SO_RCVTIMEO_NEW:
		return encodeTimeout(s.ReceiveTimeout), nil
	}
	return nil, unix.ENOPROTOOPT
}

// SetOption answers for SOL_SOCKET.
func (b *Base) SetOption(c vfs.Caller, o Option, value []byte) error {
	if o.Level != unix.SOL_SOCKET {
		return unix.EOPNOTSUPP
	}
	for {
		old := b.Settings()
		changed := *old
		if err := changed.set(b.core, c, o.Name, value); err != nil {
			return err
		}
		if b.settings.CompareAndSwap(old, &changed) {
			return nil
		}
	}
}

func (s *Settings) set(core *Core, c vfs.Caller, name int32, value []byte) error {
	n, err := Decode[int32](value)
	if err != nil {
		return err
	}
	admin := core.Allows(c, unix.CAP_NET_ADMIN)
	if isSwitch(name) {
		if name == unix.SO_DEBUG && n != 0 && !admin {
			return unix.EACCES
		}
		if name == unix.SO_LOCK_FILTER && n == 0 && s.On(name) {
			return unix.EPERM
		}
		if bitOf(name)&timestampBits != 0 {
			s.switches &^= timestampBits
		}
		s.switches &^= bitOf(name)
		if n != 0 {
			s.switches |= bitOf(name)
		}
		return nil
	}
	// The memory is the Sentry's, so owning the namespace is not enough.
	if (name == unix.SO_SNDBUFFORCE || name == unix.SO_RCVBUFFORCE) && !c.Credentials().Can(unix.CAP_NET_ADMIN) {
		return unix.EPERM
	}
	switch name {
	case unix.SO_SNDBUF:
		s.SendBuffer = bufferSize(n, MinSendBuffer, core.MaxSendBuffer.Load())
	case unix.SO_RCVBUF:
		s.ReceiveBuffer = bufferSize(n, MinReceiveBuffer, core.MaxReceiveBuffer.Load())
	case unix.SO_SNDBUFFORCE:
		s.SendBuffer = bufferSize(max(n, 0), MinSendBuffer, MaxBuffer)
	case unix.SO_RCVBUFFORCE:
		s.ReceiveBuffer = bufferSize(max(n, 0), MinReceiveBuffer, MaxBuffer)
	case unix.SO_MARK:
		if !admin && !core.Allows(c, unix.CAP_NET_RAW) {
			return unix.EPERM
		}
		s.mark = n
	case unix.SO_ATTACH_FILTER, unix.SO_DETACH_FILTER:
		return s.setFilter(c, core, name == unix.SO_ATTACH_FILTER, value)
	case unix.SO_PEEK_OFF:
		return unix.EOPNOTSUPP
	case unix.SO_RCVLOWAT:
		s.LowWater = int(max(1, min(uint32(n), math.MaxInt32)))
	case unix.SO_PRIORITY:
		if (n < 0 || n > 6) && !admin && !core.Allows(c, unix.CAP_NET_RAW) {
			return unix.EPERM
		}
		s.priority = n
	case unix.SO_LINGER:
		var linger unix.Linger
		if linger, err = Decode[unix.Linger](value); linger.Onoff != 0 {
			s.Linger = unix.Linger{Onoff: 1, Linger: linger.Linger}
		} else {
			s.Linger.Onoff = 0
		}
	case unix.SO_SNDTIMEO, unix.SO_SNDTIMEO_NEW:
		s.SendTimeout, err = decodeTimeout(value)
	case unix.SO_RCVTIMEO, unix.SO_RCVTIMEO_NEW:
		s.ReceiveTimeout, err = decodeTimeout(value)
	default:
		return unix.ENOPROTOOPT
	}
	return err
}

func (s *Settings) setFilter(c vfs.Caller, core *Core, attach bool, value []byte) (err error) {
	switch {
	case s.On(unix.SO_LOCK_FILTER):
		return unix.EPERM
	case attach:
		s.Filter, err = loadFilter(c, core, value)
	case s.Filter == nil:
		return unix.ENOENT
	default:
		s.Filter = nil
	}
	return err
}

// bufferSize doubles the request, as Linux does to pay for its bookkeeping.
func bufferSize(request int32, least int, most int32) int {
	return max(2*int(min(uint32(request), uint32(most))), least)
}

func encodeTimeout(d time.Duration) []byte {
	return Encode(unix.Timeval{Sec: int64(d / time.Second), Usec: int64(d % time.Second / time.Microsecond)})
}

func decodeTimeout(value []byte) (time.Duration, error) {
	tv, err := Decode[unix.Timeval](value)
	switch {
	case err != nil:
		return 0, err
	case tv.Usec < 0 || tv.Usec >= 1e6:
		return 0, unix.EDOM
	case tv.Sec < 0: // do not wait at all
		return time.Nanosecond, nil
	case tv.Sec > math.MaxInt32:
		return 0, nil
	}
	return time.Duration(tv.Nano()), nil
}

// Timestamp returns the control message, if the socket asks for one, for a
// datagram that arrived at a given time.
func (s *Settings) Timestamp(at time.Time) []Control {
	if !s.WantsTimestamps() {
		return nil
	}
	// Each message has the number of its option.
	for _, name := range [...]int32{unix.SO_TIMESTAMPNS, unix.SO_TIMESTAMPNS_NEW} {
		if s.On(name) {
			return []Control{{unix.SOL_SOCKET, name, Encode(unix.NsecToTimespec(at.UnixNano()))}}
		}
	}
	name := int32(unix.SO_TIMESTAMP)
	if !s.On(name) {
		name = unix.SO_TIMESTAMP_NEW
	}
	return []Control{{unix.SOL_SOCKET, name, Encode(unix.NsecToTimeval(at.Truncate(time.Microsecond).UnixNano()))}}
}

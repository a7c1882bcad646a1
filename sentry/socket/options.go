package socket

import (
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Linux's default limits on a socket's buffers.
const (
	defaultBuffer    = 212992 // net.core.[rw]mem_default and [rw]mem_max
	minSendBuffer    = 4608
	minReceiveBuffer = 2304
)

// An Option is a level and a name, as in getsockopt.
type Option struct {
	Level, Name int32
}

// Settings is the options of SOL_SOCKET. They are immutable: a change makes a copy.
type Settings struct {
	switches uint64

	SendBuffer, ReceiveBuffer   int
	SendTimeout, ReceiveTimeout time.Duration // zero waits for ever
	LowWater                    int
	Linger                      unix.Linger

	priority int32
}

// On reports whether a boolean option, one of unix.SO_*, is set.
func (s *Settings) On(name int32) bool { return s.switches&(1<<name) != 0 }

// Base is the state that every socket has. Embed it, and call Init.
type Base struct {
	vfs.Events
	kind     Kind
	settings atomic.Pointer[Settings]
	pending  atomic.Uintptr // a unix.Errno
}

// Init prepares a new socket. One that a listener made inherits its settings;
// for any other, inherited is nil.
func (b *Base) Init(kind Kind, inherited *Settings) {
	if inherited == nil {
		inherited = &Settings{SendBuffer: defaultBuffer, ReceiveBuffer: defaultBuffer, LowWater: 1}
	}
	b.kind = kind
	b.settings.Store(inherited)
}

// Kind implements Socket.
func (b *Base) Kind() Kind { return b.kind }

// Settings implements Socket.
func (b *Base) Settings() *Settings { return b.settings.Load() }

// ReadTimeout implements vfs.Timeouts.
func (b *Base) ReadTimeout() time.Duration { return b.Settings().ReceiveTimeout }

// WriteTimeout implements vfs.Timeouts.
func (b *Base) WriteTimeout() time.Duration { return b.Settings().SendTimeout }

// KeepsBoundaries implements vfs.Messages.
func (b *Base) KeepsBoundaries() bool { return b.kind.Type != unix.SOCK_STREAM }

// SetError leaves an error for the next call, or SO_ERROR, to report.
func (b *Base) SetError(errno unix.Errno) { b.pending.Store(uintptr(errno)) }

// HasError reports whether TakeError has something to return.
func (b *Base) HasError() bool { return b.pending.Load() != 0 }

// TakeError returns and clears the pending error.
func (b *Base) TakeError() error {
	if b.HasError() {
		if errno := b.pending.Swap(0); errno != 0 {
			return unix.Errno(errno)
		}
	}
	return nil
}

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
		unix.SO_TIMESTAMP, unix.SO_TIMESTAMPNS:
		return true
	}
	return false
}

// Option answers for SOL_SOCKET, as for a socket that is not listening and has no peer.
func (b *Base) Option(o Option) ([]byte, error) {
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
	case unix.SO_ACCEPTCONN, unix.SO_MARK:
		return Int(0), nil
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
		if err := changed.set(c, o.Name, value); err != nil {
			return err
		}
		if b.settings.CompareAndSwap(old, &changed) {
			return nil
		}
	}
}

func (s *Settings) set(c vfs.Caller, name int32, value []byte) error {
	n, err := Decode[int32](value)
	if err != nil {
		return err
	}
	admin := c.Credentials().Can(unix.CAP_NET_ADMIN)
	if isSwitch(name) {
		if name == unix.SO_DEBUG && n != 0 && !admin {
			return unix.EACCES
		}
		if name == unix.SO_TIMESTAMP || name == unix.SO_TIMESTAMPNS {
			s.switches &^= 1<<unix.SO_TIMESTAMP | 1<<unix.SO_TIMESTAMPNS
		}
		s.switches &^= 1 << name
		if n != 0 {
			s.switches |= 1 << name
		}
		return nil
	}
	if (name == unix.SO_SNDBUFFORCE || name == unix.SO_RCVBUFFORCE) && !admin {
		return unix.EPERM
	}
	switch name {
	// The forcing options stop at the usual limit too: the memory is the Sentry's.
	case unix.SO_SNDBUF, unix.SO_SNDBUFFORCE:
		s.SendBuffer = bufferSize(n, minSendBuffer)
	case unix.SO_RCVBUF, unix.SO_RCVBUFFORCE:
		s.ReceiveBuffer = bufferSize(n, minReceiveBuffer)
	case unix.SO_RCVLOWAT:
		s.LowWater = int(max(1, min(uint32(n), math.MaxInt32)))
	case unix.SO_PRIORITY:
		if (n < 0 || n > 6) && !admin && !c.Credentials().Can(unix.CAP_NET_RAW) {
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

// bufferSize doubles the request, as Linux does to pay for its bookkeeping.
func bufferSize(request int32, least int) int {
	return max(2*int(min(uint32(request), defaultBuffer)), least)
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
	switch {
	case s.On(unix.SO_TIMESTAMPNS):
		return []Control{{unix.SOL_SOCKET, unix.SCM_TIMESTAMPNS, Encode(unix.NsecToTimespec(at.UnixNano()))}}
	case s.On(unix.SO_TIMESTAMP):
		return []Control{{unix.SOL_SOCKET, unix.SCM_TIMESTAMP, Encode(unix.NsecToTimeval(at.Truncate(time.Microsecond).UnixNano()))}}
	}
	return nil
}

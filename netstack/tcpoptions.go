package netstack

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// durationOption describes an option that counts units of time.
func durationOption[T ~int64, P interface {
	*T
	tcpip.SettableSocketOption
}](initial, least, most int32, unit time.Duration) intOption {
	return intOption{initial: initial, least: least, most: most, apply: func(ep tcpip.Endpoint, v int32) tcpip.Error {
		d := T(time.Duration(v) * unit)
		return ep.SetSockOpt(P(&d))
	}}
}

func tcpOption(name int32) (intOption, bool) {
	switch name {
	case unix.TCP_NODELAY:
		// Nagle's algorithm stays off: loopback has no bandwidth for it to save.
		return switchOption(0, nil), true
	case unix.TCP_CORK:
		return switchOption(0, (*tcpip.SocketOptions).SetCorkOption), true
	case unix.TCP_QUICKACK:
		return switchOption(1, (*tcpip.SocketOptions).SetQuickAck), true
	case unix.TCP_MAXSEG:
		return rangeOption(536, 88, math.MaxInt16, tcpip.MaxSegOption), true
	case unix.TCP_KEEPCNT:
		return rangeOption(9, 1, math.MaxInt8, tcpip.KeepaliveCountOption), true
	case unix.TCP_SYNCNT:
		return rangeOption(6, 1, math.MaxInt8, tcpip.TCPSynCountOption), true
	case unix.TCP_WINDOW_CLAMP:
		return rangeOption(0, 0, math.MaxInt32, tcpip.TCPWindowClampOption), true
	case unix.TCP_KEEPIDLE:
		return durationOption[tcpip.KeepaliveIdleOption](7200, 1, math.MaxInt16, time.Second), true
	case unix.TCP_KEEPINTVL:
		return durationOption[tcpip.KeepaliveIntervalOption](75, 1, math.MaxInt16, time.Second), true
	case unix.TCP_USER_TIMEOUT:
		return durationOption[tcpip.TCPUserTimeoutOption](0, 0, math.MaxInt32, time.Millisecond), true
	case unix.TCP_DEFER_ACCEPT:
		return durationOption[tcpip.TCPDeferAcceptOption](0, 0, math.MaxInt32, time.Second), true
	case unix.TCP_LINGER2:
		return durationOption[tcpip.TCPLingerTimeoutOption](60, math.MinInt32, math.MaxInt32, time.Second), true
	}
	return intOption{}, false
}

// congestionNameSize is TCP_CA_NAME_MAX.
const congestionNameSize = 16

// Option implements socket.Socket.
func (s *tcpSocket) Option(c vfs.Caller, o socket.Option) ([]byte, error) {
	ep := s.endpoint()
	switch o {
	case socket.Option{Level: unix.SOL_SOCKET, Name: unix.SO_ERROR}:
		if isOver(s.state()) {
			s.collectError()
		}
	case socket.Option{Level: unix.SOL_SOCKET, Name: unix.SO_ACCEPTCONN}:
		return socket.Bool(s.state() == tcp.StateListen), nil
	case socket.Option{Level: unix.SOL_SOCKET, Name: unix.SO_SNDBUF}:
		return socket.Int(ep.SocketOptions().GetSendBufferSize()), nil
	case socket.Option{Level: unix.SOL_SOCKET, Name: unix.SO_RCVBUF}:
		return socket.Int(ep.SocketOptions().GetReceiveBufferSize()), nil
	case socket.Option{Level: unix.SOL_TCP, Name: unix.TCP_INFO}:
		return s.info()
	case socket.Option{Level: unix.SOL_TCP, Name: unix.TCP_CONGESTION}:
		var name tcpip.CongestionControlOption
		err := ep.GetSockOpt(&name)
		value := make([]byte, congestionNameSize)
		copy(value, name)
		return value, translate(err)
	}
	return s.inetSocket.Option(c, o)
}

// SetOption implements socket.Socket.
func (s *tcpSocket) SetOption(c vfs.Caller, o socket.Option, value []byte) error {
	if o == (socket.Option{Level: unix.SOL_TCP, Name: unix.TCP_CONGESTION}) {
		name := tcpip.CongestionControlOption(unix.ByteSliceToString(value))
		return translate(s.endpoint().SetSockOpt(&name))
	}
	return s.inetSocket.SetOption(c, o, value)
}

// info is TCP_INFO: the state, the times and the congestion window. The library
// numbers the states that Linux has as Linux does.
func (s *tcpSocket) info() ([]byte, error) {
	var info tcpip.TCPInfoOption
	if err := s.endpoint().GetSockOpt(&info); err != nil {
		return nil, translate(err)
	}
	state := tcp.EndpointState(info.State)
	if isUnused(state) || isOver(state) {
		state = tcp.StateClose
	}
	return socket.Encode(unix.TCPInfo{
		State:        uint8(state),
		Rto:          uint32(info.RTO / time.Microsecond),
		Rtt:          uint32(info.RTT / time.Microsecond),
		Rttvar:       uint32(info.RTTVar / time.Microsecond),
		Snd_cwnd:     info.SndCwnd,
		Snd_ssthresh: info.SndSsthresh,
	}), nil
}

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

func tcpOption(t *tunables, name int32) (intOption, bool) {
	switch name {
	case unix.TCP_NODELAY:
		// It is only recorded. Nagle's algorithm stays off.
		return switchOption(0, nil), true
	case unix.TCP_FASTOPEN_CONNECT:
		// No server's cookie is ever known, so each connection starts in the usual way.
		return switchOption(0, nil), true
	case unix.TCP_FASTOPEN:
		// As under Linux's default net.ipv4.tcp_fastopen, a listener hands out none.
		return intOption{most: math.MaxInt32}, true
	case unix.TCP_CORK:
		return switchOption(0, (*tcpip.SocketOptions).SetCorkOption), true
	case unix.TCP_QUICKACK:
		return switchOption(1, (*tcpip.SocketOptions).SetQuickAck), true
	case unix.TCP_MAXSEG:
		return rangeOption(536, 88, math.MaxInt16, tcpip.MaxSegOption), true
	case unix.TCP_KEEPCNT:
		return rangeOption(t.keepaliveProbes.Load(), 1, math.MaxInt8, tcpip.KeepaliveCountOption), true
	case unix.TCP_SYNCNT:
		return rangeOption(6, 1, math.MaxInt8, tcpip.TCPSynCountOption), true
	case unix.TCP_WINDOW_CLAMP:
		return rangeOption(0, 0, math.MaxInt32, tcpip.TCPWindowClampOption), true
	case unix.TCP_KEEPIDLE:
		return durationOption[tcpip.KeepaliveIdleOption](t.keepaliveIdle.Load(), 1, math.MaxInt16, time.Second), true
	case unix.TCP_KEEPINTVL:
		return durationOption[tcpip.KeepaliveIntervalOption](t.keepaliveInterval.Load(), 1, math.MaxInt16, time.Second), true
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
		return s.info(), nil
	case socket.Option{Level: unix.SOL_TCP, Name: unix.TCP_MAXSEG}:
		if size := sendStateOf(ep).segmentSize; size != 0 {
			return socket.Int(size), nil
		}
	case socket.Option{Level: unix.SOL_IP, Name: unix.IP_MTU}, socket.Option{Level: unix.SOL_IPV6, Name: unix.IPV6_MTU}:
		peer, err := ep.GetRemoteAddress()
		if err != nil {
			return s.mtuOption(nil)
		}
		return s.mtuOption(&peer)
	case socket.Option{Level: unix.SOL_TCP, Name: unix.TCP_CONGESTION}:
		return s.congestionControl(), nil
	}
	return s.inetSocket.Option(c, o)
}

// SetOption implements socket.Socket.
func (s *tcpSocket) SetOption(c vfs.Caller, o socket.Option, value []byte) error {
	if o == (socket.Option{Level: unix.SOL_TCP, Name: unix.TCP_CONGESTION}) {
		name := tcpip.CongestionControlOption(unix.ByteSliceToString(value))
		return translate(s.endpoint().SetSockOpt(&name))
	}
	if o.Level == unix.SOL_SOCKET {
		defer s.resizeShortcuts()
	}
	return s.inetSocket.SetOption(c, o, value)
}

func (s *tcpSocket) congestionControl() []byte {
	var name tcpip.CongestionControlOption
	_ = s.endpoint().GetSockOpt(&name) // It never fails.
	value := make([]byte, congestionNameSize)
	copy(value, name)
	return value
}

// info is TCP_INFO. What the library does not measure is zero.
func (s *tcpSocket) info() []byte {
	const mostSegments = math.MaxInt32 // an infinite threshold
	ep := s.endpoint()
	var info tcpip.TCPInfoOption
	_ = ep.GetSockOpt(&info) // It never fails.
	state, sending, stats := stateOf(ep), sendStateOf(ep), ep.Stats().(*tcp.Stats)
	if state == socket.TimeWait {
		state = socket.Closed
	}
	queued, _ := ep.GetSockOptInt(tcpip.ReceiveQueueSizeOption) // A listener has none.
	var mtu int
	if peer, err := ep.GetRemoteAddress(); err == nil {
		mtu, _ = s.pathMTU(peer) // Without a route there is none.
	}
	return socket.Encode(unix.TCPInfo{
		State: uint8(state), Pmtu: uint32(mtu), Snd_mss: uint32(sending.segmentSize), Unacked: uint32(sending.outstanding),
		Rto: uint32(info.RTO / time.Microsecond), Rtt: uint32(info.RTT / time.Microsecond), Rttvar: uint32(info.RTTVar / time.Microsecond),
		Snd_cwnd: info.SndCwnd, Snd_ssthresh: min(info.SndSsthresh, mostSegments),
		Total_retrans: uint32(stats.SendErrors.Retransmits.Value()),
		Segs_out:      uint32(stats.SegmentsSent.Value()), Segs_in: uint32(stats.SegmentsReceived.Value()),
		Bytes_acked: uint64(max(s.written.Load()-int64(s.unsent()), 0)), Bytes_received: uint64(s.consumed.Load()) + uint64(queued+s.arrived()),
	})
}

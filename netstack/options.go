package netstack

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const defaultHopLimit = 64

// An intOption describes an option whose value is an int.
type intOption struct {
	initial, least, most int32

	// boolean options take any value, and keep 0 or 1.
	boolean bool
	// resettable options take -1 for their initial value.
	resettable bool

	// apply tells an endpoint. It is nil if this package reads the option
	// itself, or if the option is only recorded.
	apply func(ep tcpip.Endpoint, v int32) tcpip.Error
}

func switchOption(initial int32, set func(*tcpip.SocketOptions, bool)) intOption {
	o := intOption{initial: initial, most: 1, boolean: true}
	if set != nil {
		o.apply = func(ep tcpip.Endpoint, v int32) tcpip.Error {
			set(ep.SocketOptions(), v != 0)
			return nil
		}
	}
	return o
}

func rangeOption(initial, least, most int32, name tcpip.SockOptInt) intOption {
	return intOption{initial: initial, least: least, most: most, apply: func(ep tcpip.Endpoint, v int32) tcpip.Error {
		return ep.SetSockOptInt(name, int(v))
	}}
}

func byteOption(initial, least int32, name tcpip.SockOptInt) intOption {
	o := rangeOption(initial, least, math.MaxUint8, name)
	o.resettable = true
	return o
}

func (s *inetSocket) ipOption(name int32) (intOption, bool) {
	switch name {
	case unix.IP_TOS:
		return rangeOption(0, 0, math.MaxUint8, tcpip.IPv4TOSOption), true
	case unix.IP_TTL:
		return byteOption(s.network.tunables.timeToLive.Load(), 1, tcpip.IPv4TTLOption), true
	case unix.IP_MULTICAST_TTL:
		return byteOption(1, 0, tcpip.MulticastTTLOption), true
	case unix.IP_MULTICAST_LOOP:
		return switchOption(1, (*tcpip.SocketOptions).SetMulticastLoop), true
	case unix.IP_MULTICAST_ALL:
		return switchOption(1, nil), true
	case unix.IP_HDRINCL:
		return switchOption(int32(oneIf(s.Kind().Protocol == unix.IPPROTO_RAW)), (*tcpip.SocketOptions).SetHeaderIncluded), s.isRaw() && s.family() == unix.AF_INET
	case unix.IP_RECVERR, unix.IP_RECVOPTS, unix.IP_RETOPTS, unix.IP_PKTINFO, unix.IP_RECVTOS, unix.IP_RECVTTL, unix.IP_RECVORIGDSTADDR:
		return switchOption(0, nil), true
	case unix.IP_MTU_DISCOVER:
		return intOption{initial: unix.IP_PMTUDISC_WANT, most: unix.IP_PMTUDISC_OMIT}, true
	}
	return intOption{}, false
}

func ipv6Option(name int32) (intOption, bool) {
	switch name {
	case unix.IPV6_V6ONLY:
		return switchOption(0, (*tcpip.SocketOptions).SetV6Only), true
	case unix.IPV6_TCLASS:
		return byteOption(0, 0, tcpip.IPv6TrafficClassOption), true
	case unix.IPV6_UNICAST_HOPS:
		return byteOption(defaultHopLimit, 0, tcpip.IPv6HopLimitOption), true
	case unix.IPV6_MULTICAST_HOPS:
		return byteOption(1, 0, tcpip.MulticastTTLOption), true
	case unix.IPV6_MULTICAST_IF:
		return rangeOption(0, 0, math.MaxInt32, tcpip.IPv6MulticastInterfaceOption), true
	case unix.IPV6_MULTICAST_LOOP:
		return switchOption(1, (*tcpip.SocketOptions).SetMulticastLoop), true
	case unix.IPV6_MULTICAST_ALL:
		return switchOption(1, nil), true
	case unix.IPV6_RECVERR, unix.IPV6_DONTFRAG, unix.IPV6_2292PKTINFO, unix.IPV6_2292HOPLIMIT,
		unix.IPV6_RECVPKTINFO, unix.IPV6_RECVTCLASS, unix.IPV6_RECVHOPLIMIT, unix.IPV6_RECVORIGDSTADDR:
		return switchOption(0, nil), true
	case unix.IPV6_MTU_DISCOVER:
		return intOption{initial: unix.IPV6_PMTUDISC_WANT, most: unix.IPV6_PMTUDISC_OMIT}, true
	}
	return intOption{}, false
}

// hasLevel reports whether the socket has options of a level.
func (s *inetSocket) hasLevel(level int32) bool {
	return level == unix.SOL_IP || level == int32(s.Kind().Protocol) && !s.isRaw() || level == unix.SOL_IPV6 && s.family() == unix.AF_INET6
}

func (s *inetSocket) describe(o socket.Option) (intOption, bool) {
	switch {
	case !s.hasLevel(o.Level):
		return intOption{}, false
	case o.Level == unix.SOL_IP:
		return s.ipOption(o.Name)
	case o.Level == unix.SOL_IPV6:
		return ipv6Option(o.Name)
	case o.Level == unix.SOL_TCP:
		return tcpOption(&s.network.tunables, o.Name)
	case o == socket.Option{Level: unix.SOL_UDP, Name: unix.UDP_CORK}:
		return switchOption(0, nil), true
	}
	return intOption{}, false
}

// value returns an integer option. The caller holds mu.
func (s *inetSocket) value(level, name int32) int32 {
	o := socket.Option{Level: level, Name: name}
	if v, ok := s.options[o]; ok {
		return v
	}
	description, _ := s.describe(o)
	return description.initial
}

// Option implements socket.Socket.
func (s *inetSocket) Option(c vfs.Caller, o socket.Option) ([]byte, error) {
	switch {
	case o == socket.Option{Level: unix.SOL_SOCKET, Name: unix.SO_BINDTODEVICE}:
		index := s.endpoint().SocketOptions().GetBindToDevice()
		if index == 0 {
			return nil, nil
		}
		return []byte(s.stack.FindNICNameFromID(tcpip.NICID(index)) + "\x00"), nil
	case o == socket.Option{Level: unix.SOL_SOCKET, Name: unix.SO_BINDTOIFINDEX}:
		return socket.Int(s.endpoint().SocketOptions().GetBindToDevice()), nil
	case o.Level == unix.SOL_SOCKET:
		return s.Base.Option(c, o)
	case !s.hasLevel(o.Level) && s.family() == unix.AF_INET:
		return nil, unix.EOPNOTSUPP
	case o == socket.Option{Level: unix.SOL_IP, Name: unix.IP_OPTIONS}:
		return nil, nil // none can be set
	}
	if _, ok := s.describe(o); !ok {
		return nil, unix.ENOPROTOOPT
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return socket.Int(s.value(o.Level, o.Name)), nil
}

// SetOption implements socket.Socket.
func (s *inetSocket) SetOption(c vfs.Caller, o socket.Option, value []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.setOption(c, o, value)
}

// setOption is SetOption for a caller that holds mu.
func (s *inetSocket) setOption(c vfs.Caller, o socket.Option, value []byte) error {
	switch {
	case o.Level == unix.SOL_SOCKET:
		return s.setSocketOption(c, o, value)
	case o == socket.Option{Level: unix.SOL_IP, Name: unix.IP_OPTIONS} && len(value) == 0:
		return nil
	}
	description, ok := s.describe(o)
	if !ok {
		return unix.ENOPROTOOPT
	}
	v, err := socket.Decode[int32](value)
	if err != nil {
		// SOL_IP takes a single byte too.
		if o.Level != unix.SOL_IP || len(value) == 0 {
			return err
		}
		v = int32(value[0])
	}
	switch {
	case o == socket.Option{Level: unix.SOL_IPV6, Name: unix.IPV6_V6ONLY} && (s.local().Port != 0 || s.Kind().Protocol == unix.IPPROTO_ICMPV6):
		return unix.EINVAL
	case description.boolean && v != 0:
		v = 1
	case description.resettable && v == -1:
		v = description.initial
	case o == socket.Option{Level: unix.SOL_IP, Name: unix.IP_TOS}:
		v &= math.MaxUint8
	case v < description.least || v > description.most:
		return unix.EINVAL
	}
	if description.apply != nil {
		if err := description.apply(s.endpoint(), v); err != nil {
			return translate(err)
		}
	}
	if s.options == nil {
		s.options = map[socket.Option]int32{}
	}
	s.options[o] = v
	return nil
}

// mtuOption is IP_MTU and IPV6_MTU. peer is nil if there is none.
func (s *inetSocket) mtuOption(peer *tcpip.FullAddress) ([]byte, error) {
	if peer == nil {
		return nil, unix.ENOTCONN
	}
	mtu, err := s.pathMTU(*peer)
	return socket.Int(mtu), err
}

// bindToDevice takes an interface's name or its index. Only the first choice is free to all.
func (s *inetSocket) bindToDevice(c vfs.Caller, byName bool, value []byte) (err error) {
	var index int32
	if !byName {
		index, err = socket.Decode[int32](value)
	} else if name := unix.ByteSliceToString(value[:min(len(value), unix.IFNAMSIZ-1)]); name != "" {
		var i socket.Interface
		i, err = s.network.interfaceNamed(name)
		index = int32(i.Index)
	}
	switch {
	case err != nil:
		return err
	case s.device != 0 && !s.Core().Allows(c, unix.CAP_NET_RAW):
		return unix.EPERM
	case index < 0:
		return unix.EINVAL
	}
	if err := s.endpoint().SocketOptions().SetBindToDevice(index); err != nil {
		return translate(err)
	}
	s.device = index
	return nil
}

func (s *inetSocket) setSocketOption(c vfs.Caller, o socket.Option, value []byte) error {
	switch {
	case o.Name == unix.SO_BINDTODEVICE || o.Name == unix.SO_BINDTOIFINDEX:
		return s.bindToDevice(c, o.Name == unix.SO_BINDTODEVICE, value)
	case o.Name == unix.SO_ATTACH_FILTER && s.Kind().Type == unix.SOCK_STREAM:
		return unix.EOPNOTSUPP // The library keeps its segments to itself.
	}
	if err := s.Base.SetOption(c, o, value); err != nil {
		return err
	}
	s.sendBufferSet = s.sendBufferSet || o.Name == unix.SO_SNDBUF || o.Name == unix.SO_SNDBUFFORCE
	s.receiveBufferSet = s.receiveBufferSet || o.Name == unix.SO_RCVBUF || o.Name == unix.SO_RCVBUFFORCE
	s.applySettings(s.endpoint())
	return nil
}

// applySettings tells an endpoint the options of SOL_SOCKET. The caller holds mu.
func (s *inetSocket) applySettings(ep tcpip.Endpoint) {
	settings, ops := s.Settings(), ep.SocketOptions()
	ops.SetReuseAddress(settings.On(unix.SO_REUSEADDR))
	ops.SetReusePort(settings.On(unix.SO_REUSEPORT))
	ops.SetBroadcast(settings.On(unix.SO_BROADCAST))
	ops.SetKeepAlive(settings.On(unix.SO_KEEPALIVE))
	ops.SetLinger(tcpip.LingerOption{
		Enabled: settings.Linger.Onoff != 0,
		Timeout: time.Duration(uint32(settings.Linger.Linger)) * time.Second,
	})
	if s.Kind().Type != unix.SOCK_STREAM {
		return // a mailbox has the buffer
	}
	if settings.On(unix.SO_KEEPALIVE) { // Its timing may come from the network's settings.
		for _, name := range []int32{unix.TCP_KEEPIDLE, unix.TCP_KEEPINTVL, unix.TCP_KEEPCNT} {
			description, _ := tcpOption(&s.network.tunables, name)
			_ = description.apply(ep, s.value(unix.SOL_TCP, name)) // The library takes any value.
		}
	}
	if s.sendBufferSet {
		ops.SetSendBufferSize(int64(settings.SendBuffer), true)
	}
	if s.receiveBufferSet {
		ops.SetReceiveBufferSize(int64(settings.ReceiveBuffer), true)
	}
}

// adopt makes ep the socket's endpoint, with all its options. The caller holds
// mu, or has the only reference.
func (s *inetSocket) adopt(ep tcpip.Endpoint) {
	s.applySettings(ep)
	if s.device != 0 {
		_ = ep.SocketOptions().SetBindToDevice(s.device) // Interfaces never go.
	}
	for o, v := range s.options {
		if description, _ := s.describe(o); description.apply != nil {
			_ = description.apply(ep, v) // as on Linux, an option that no longer applies is dropped
		}
	}
	s.current.Store(&ep)
}

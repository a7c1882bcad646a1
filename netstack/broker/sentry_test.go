package broker

import (
	"encoding/json"
	"net"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/testnet"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// A sentry stands in for one that has fallen: it says what it likes to a broker, with no
// netstack in between. All that it names is on loopback, and is the test's own.
type sentry struct {
	*Client
	t      testing.TB
	server *server
	names  *testnet.NameServer
	audit  int
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func loopback(port uint16) netip.AddrPort {
	return netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), port)
}

func socketPair(t testing.TB) (near, far int) {
	pair := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))
	t.Cleanup(func() { unix.Close(pair[0]) })
	return pair[0], pair[1]
}

// rulesOf takes values of --allow-host, and of --add-host after a +.
func rulesOf(text string) (rules policy.Network) {
	for word := range strings.FieldsSeq(text) {
		if pin, isPin := strings.CutPrefix(word, "+"); isPin {
			rules.Pins = append(rules.Pins, must(policy.ParsePin(pin)))
		} else {
			rules.Allow = append(rules.Allow, must(policy.ParseHostRule(word)))
		}
	}
	return rules
}

func newSentry(t testing.TB, f *Fence) *sentry { return startSentry(t, f, false) }

// startSentry has the broker report denials, and with all its other events too.
func startSentry(t testing.TB, f *Fence, all bool) *sentry {
	s := &sentry{t: t, names: new(testnet.NameServer)}
	for len(f.Resolver.Servers) == 0 {
		stream, at := listenTCP(t)
		if datagrams, err := net.ListenPacket("udp4", at.String()); err == nil {
			t.Cleanup(func() { _ = datagrams.Close() })
			go s.names.ServeUDP(datagrams)
			go s.names.ServeTCP(stream)
			f.Resolver.Servers = []netip.AddrPort{at}
		}
	}
	control, served := socketPair(t)
	var reports int
	s.audit, reports = socketPair(t) // reports stays open, as a goroutine may outlive the test.
	s.Client, s.server = NewClient(platform.HostFD(control)), newServer(Policy{Fence: f}, audit.NewReporter(reports, all), maxFlows)
	go func() {
		defer unix.Close(served)
		_ = s.server.serve(served) // The client sees how it ends.
	}()
	return s
}

func listenTCP(t testing.TB) (net.Listener, netip.AddrPort) {
	listener := must(net.Listen("tcp4", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return listener, netip.MustParseAddrPort(listener.Addr().String())
}

// wantDenials checks, and forgets, those that have been reported so far.
func (s *sentry) wantDenials(want ...string) {
	s.t.Helper()
	var got []string
	for packet := make([]byte, 4096); ; {
		var e audit.Event
		if n, _, err := unix.Recvfrom(s.audit, packet, unix.MSG_DONTWAIT); err != nil || json.Unmarshal(packet[:n], &e) != nil {
			break
		}
		got = append(got, strings.Join(strings.Fields(string(e.Denied)+" "+e.Variable+" "+string(e.Host)), " "))
	}
	if strings.Join(got, ", ") != strings.Join(want, ", ") {
		s.t.Errorf("the denials were %q, want %q", got, want)
	}
}

// connect returns the guest's end of a connection. A flow reads the same from either end.
func (s *sentry) connect(to netip.AddrPort) (*guestConn, error) {
	flow, err := s.Dial(to)
	if err != nil {
		return nil, err
	}
	b, m, err := flow.next(false)
	if err == nil {
		if b.Release(); m.Kind == Done {
			s.t.Cleanup(flow.Close)
			stream := &flowConn{flow: flow}
			return &guestConn{bareConn{stream, stream}, flow}, nil
		}
		err = m.Errno
	}
	flow.Close()
	return nil, err
}

type guestConn struct {
	bareConn
	flow *Flow
}

func (c *guestConn) Close() error {
	c.flow.Close()
	return nil
}

func question(name string, kind dnsmessage.Type) *dnsmessage.Message {
	return &dnsmessage.Message{
		Header: dnsmessage.Header{ID: 7}, Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name + "."), Type: kind, Class: dnsmessage.ClassINET}},
	}
}

// query sends DNS to a stand-in, which leads to no machine.
func (s *sentry) query(protocol Protocol, packet []byte) (response dnsmessage.Message) {
	s.t.Helper()
	to := netip.AddrPortFrom(StandIns().Addr().Next(), DNSPort)
	if protocol == TCP {
		conn := must(s.connect(to))
		defer conn.flow.Close()
		_ = writeFramed(conn, packet) // The read fails too.
		packet = must(readFramed(conn, maxPayload))
	} else {
		flow := must(s.Open(UDP, to.Addr()))
		defer flow.Close()
		flow.Offer(Message{Kind: Data, Remote: to, Payload: packet})
		_, m, _ := flow.next(false)
		packet = m.Payload
	}
	if err := response.Unpack(packet); err != nil {
		s.t.Fatal(err)
	}
	return response
}

// standIn asks for a name, and adds a port.
func (s *sentry) standIn(name string, port uint16) netip.AddrPort {
	s.t.Helper()
	response := s.query(UDP, must(question(name, dnsmessage.TypeA).Pack()))
	if len(response.Answers) != 1 {
		s.t.Fatalf("%s: got %v", name, response.RCode)
	}
	return netip.AddrPortFrom(netip.AddrFrom4(response.Answers[0].Body.(*dnsmessage.AResource).A), port)
}

package broker

import (
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/fdpass"
	"github.com/redoubt-sandbox/redoubt/platform"
)

// Nothing is dialled here: these are decisions alone.
func TestPolicySeesAnAddressAsLinuxWould(t *testing.T) {
	resolverOnly := Policy{Loopback: Services{netip.MustParseAddrPort("127.0.0.11:53")}}
	outward := Policy{Outside: true, Loopback: Services{netip.AddrPortFrom(netip.Addr{}, 53)}}
	for _, c := range []struct {
		policy Policy
		to     string
		want   error
	}{
		{Policy{}, "192.0.2.1:80", unix.ENETUNREACH},
		{Policy{}, "127.0.0.1:80", unix.ECONNREFUSED},
		{resolverOnly, "127.0.0.11:53", nil},
		{resolverOnly, "127.0.0.11:54", unix.ECONNREFUSED},
		{resolverOnly, "127.0.0.1:53", unix.ECONNREFUSED},
		{resolverOnly, "192.0.2.1:53", unix.ENETUNREACH},
		{outward, "192.0.2.1:80", nil},
		{outward, "127.0.0.53:53", nil},
		{outward, "224.0.0.251:5353", unix.ENETUNREACH},
		{outward, "[ff01::1]:80", unix.ENETUNREACH},
		{outward, "[::1]:80", unix.ECONNREFUSED},
		{outward, "[::ffff:127.0.0.1]:80", unix.ECONNREFUSED},
		{outward, "0.0.0.0:80", unix.ECONNREFUSED},
		{outward, "[::]:80", unix.ECONNREFUSED},
		{outward, "[::ffff:0.0.0.0]:80", unix.ECONNREFUSED},
	} {
		m, _ := decode(new(Buffer).encode(&Message{Remote: netip.MustParseAddrPort(c.to)}))
		if got := c.policy.dial(m.Remote); got != c.want {
			t.Errorf("%+v, %s: got %v, want %v", c.policy, c.to, got, c.want)
		}
	}
}

// startServer returns a client of a broker that allows nothing, and what its loop returns.
func startServer(t *testing.T, room int64) (*Client, <-chan error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(pair[0]) })
	s, ended := new(server), make(chan error, 1)
	s.room.Store(room)
	go func() {
		defer unix.Close(pair[1])
		ended <- s.serve(pair[1])
	}()
	return NewClient(platform.HostFD(pair[0])), ended
}

func TestEveryRequestIsChecked(t *testing.T) {
	client, ended := startServer(t, 1)
	closed := netip.MustParseAddrPort("127.0.0.1:9")
	for _, request := range []Message{
		{}, {Kind: Data}, {Kind: dial, Protocol: TCP}, {Kind: dial, Protocol: UDP, Remote: closed},
		{Kind: open, Protocol: TCP, Local: closed}, {Kind: open, Protocol: UDP}, {Kind: listen, Protocol: Ping, Local: closed},
	} {
		if flow, err := client.ask(request); flow != nil || err != unix.EINVAL {
			t.Errorf("%+v: got %v, %v", request, flow, err)
		}
	}
	if flow, err := client.Listen(TCP, closed, false); flow != nil || err != nil {
		t.Errorf("a port that is to stay private: got %v, %v", flow, err)
	}
	if err := fdpass.Send(int(client.control), []byte{byte(dial)}); err != nil {
		t.Fatal(err)
	}
	if err := <-ended; err != unix.EPROTO {
		t.Errorf("a short request ended the broker with %v", err)
	}
}

func TestFlowsAreBoundedAndEachDatagramIsDecided(t *testing.T) {
	client, _ := startServer(t, 1)
	to := netip.MustParseAddrPort("127.0.0.1:9")
	flow, err := client.Open(UDP, to.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer flow.Close()
	if _, err := client.Open(UDP, to.Addr()); err != unix.ENOBUFS {
		t.Errorf("a flow beyond the bound: got %v", err)
	}
	flow.Offer(Message{Kind: Data, Remote: to})
	_ = flow.Receive(func(m Message) error {
		if m.Kind != Refused || m.Remote != to {
			t.Errorf("got %+v", m)
		}
		return unix.ECANCELED
	})
}

package netstack

import (
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// These tests are about memory that a guest could hold without its being counted.

// A programmer is a caller whose memory has one filter, wherever it is read.
type programmer struct {
	user
	program []unix.SockFilter
}

func (p programmer) CopyIn(_ guest.Addr, dst []byte) (int, error) {
	return copy(dst, guest.SliceBytes(p.program)), nil
}

func keepOnly(t *testing.T, s socket.Socket, size uint32) {
	t.Helper()
	caller := programmer{nobody(), []unix.SockFilter{{Code: unix.BPF_RET | unix.BPF_K, K: size}}}
	const anywhere = 4096
	if err := s.SetOption(caller, socket.Option{Level: unix.SOL_SOCKET, Name: unix.SO_ATTACH_FILTER}, socket.Encode([2]uint64{1, anywhere})); err != nil {
		t.Fatal(err)
	}
}

func mustNetlink(t *testing.T, n *Network, protocol socket.Protocol) *netlinkSocket {
	s, err := n.Socket(nobody(), socket.Kind{Family: unix.AF_NETLINK, Type: unix.SOCK_RAW, Protocol: protocol})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s.(*netlinkSocket)
}

func TestWhatAFilterCutsOffIsFreed(t *testing.T) {
	n := New()
	udp, netlink := mustSocket(t, n, unix.AF_INET, unix.SOCK_DGRAM).(*datagramSocket), mustNetlink(t, n, unix.NETLINK_USERSOCK)
	defer udp.Close()
	for name, c := range map[string]struct {
		socket.Socket
		inbox *mailbox
		self  socket.Address
	}{
		"UDP":     {udp, &udp.inbox, addressOf(unix.AF_INET, "127.0.0.1", 5000)},
		"netlink": {netlink, &netlink.inbox, socket.Encode(unix.RawSockaddrNetlink{Family: unix.AF_NETLINK, Pid: 7})},
	} {
		keepOnly(t, c, 12)
		retry(t, c, func() error { return c.Bind(nobody(), c.self) })
		retry(t, c, func() error { _, err := c.Send(nobody(), make([]byte, 60000), socket.Outgoing{To: c.self}); return err })
		if d := c.inbox.next(true); len(d.data) == 0 || cap(d.data) > d.cost() {
			t.Errorf("%s: %d bytes are held for a datagram of %d", name, cap(d.data), len(d.data))
		}
	}
}

func TestDumpsStopAtTheReceiveBuffer(t *testing.T) {
	for _, flags := range []uint16{unix.NLM_F_DUMP, unix.NLM_F_ROOT, unix.NLM_F_MATCH} {
		s := mustNetlink(t, New(), unix.NETLINK_ROUTE)
		request := netlinkMessage(unix.NlMsghdr{Type: unix.RTM_GETLINK, Flags: unix.NLM_F_REQUEST | flags}, []byte{0})
		if _, err := s.Write(nobody(), slices.Repeat(request, 2000)); err != nil {
			t.Fatal(err)
		}
		if used, _ := s.inbox.usage(); used == 0 || used > 2*s.Settings().ReceiveBuffer {
			t.Errorf("flags %#x: %d bytes are queued", flags, used)
		}
	}
}

func TestAConnectionToItselfIsCounted(t *testing.T) {
	n := New()
	s, self := mustSocket(t, n, unix.AF_INET, unix.SOCK_STREAM), addressOf(unix.AF_INET, "127.0.0.1", 5000)
	retry(t, s, func() error { return s.Bind(nobody(), self) })
	retry(t, s, func() error { return s.Connect(nobody(), self) })
	retry(t, s, func() error { _, err := s.Write(nobody(), make([]byte, 100)); return err })
	expectUnread(t, n, 100+socket.MessageOverhead)
	s.Close()
	expectUnread(t, n, 0)
}

func TestHeldDataAndGroupsAreCounted(t *testing.T) {
	n := New()
	s, to := mustSocket(t, n, unix.AF_INET, unix.SOCK_DGRAM), addressOf(unix.AF_INET, "127.0.0.1", 9)
	send := func(flags socket.MessageFlags) error {
		_, err := s.Send(nobody(), make([]byte, 1000), socket.Outgoing{To: to, Flags: flags})
		return err
	}
	group := func(name int32, last byte) error {
		request := unix.IPMreqn{Multiaddr: [4]byte{239, 3: last}, Ifindex: loopbackIndex}
		return s.SetOption(nobody(), socket.Option{Level: unix.SOL_IP, Name: name}, socket.Encode(request))
	}
	expect := func(err, want error, unread int64) {
		t.Helper()
		if err != want {
			t.Fatalf("got %v, want %v", err, want)
		}
		expectUnread(t, n, unread)
	}
	expect(send(unix.MSG_MORE), nil, 1000)
	expect(send(unix.MSG_MORE), nil, 2000)
	expect(send(0), nil, 0)
	expect(group(unix.IP_ADD_MEMBERSHIP, 1), nil, membershipCost)
	expect(group(unix.IP_DROP_MEMBERSHIP, 1), nil, 0)

	n.budget.used.Add(maxUnread)
	expect(send(unix.MSG_MORE), unix.ENOBUFS, maxUnread)
	expect(group(unix.IP_ADD_MEMBERSHIP, 1), unix.ENOBUFS, maxUnread)
	n.budget.used.Add(-maxUnread)

	expect(send(unix.MSG_MORE), nil, 1000)
	expect(group(unix.IP_ADD_MEMBERSHIP, 1), nil, 1000+membershipCost)
	s.Close()
	expectUnread(t, n, 0)
}

// released releases a network, and returns what is closed once it has gone.
func released(n *Network) <-chan struct{} {
	gone := make(chan struct{})
	n.onEnd = func() { close(gone) }
	n.Release()
	return gone
}

func TestANetworkEndsWithItsLastSocket(t *testing.T) {
	n := New()
	listener, client := sendToListener(t, n, 100)
	listener.Publish(listener, socket.Identity{Inode: 1})
	gone := released(n)
	client.Close()
	select {
	case <-gone:
		t.Fatal("it ended with a socket open")
	case <-time.After(20 * time.Millisecond):
	}
	listener.Close()
	select {
	case <-gone:
	case <-time.After(time.Minute):
		t.Fatal("it never ended")
	}
}

// A mount of /sys can outlive its network.
func TestANetworkThatHasEndedDoesNotStart(t *testing.T) {
	n := New()
	<-released(n)
	before := runtime.NumGoroutine()
	if all := n.Interfaces(); len(all) != 0 || runtime.NumGoroutine() > before {
		t.Errorf("it has %v, and %d more goroutines", all, runtime.NumGoroutine()-before)
	}
}

func TestANetworkThatHasEndedIsFreed(t *testing.T) {
	const count = 200
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The first leaves what pools hold.
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before := live()
	for range count {
		n := New()
		n.Interfaces()
		<-released(n)
	}
	if each := (live() - before) / count; each > 2048 {
		t.Errorf("each has left %d bytes", each)
	}
}

package netstack

import (
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/waiter"
	"pgregory.net/rapid"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// user is a caller with credentials and nothing else.
type user struct {
	vfs.Caller
	credentials *auth.Credentials
}

func (u user) Credentials() *auth.Credentials { return u.credentials }

func nobody() user { return user{credentials: auth.New(1000, 1000)} }

func addressOf(family socket.Family, text string, port uint16) socket.Address {
	return formatAddress(family, tcpip.FullAddress{Addr: tcpip.AddrFromSlice(netip.MustParseAddr(text).AsSlice()), Port: port})
}

func mustSocket(t rapid.TB, n *Network, family socket.Family, kind socket.Type) socket.Socket {
	s, err := n.Socket(nobody(), socket.Kind{Family: family, Type: kind})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestNetlinkDoesNotStartTheStack(t *testing.T) {
	n := New()
	n.stack = func() (*stack.Stack, error) {
		t.Fatal("the stack started")
		return nil, nil
	}
	mustSocket(t, n, unix.AF_NETLINK, unix.SOCK_RAW).Close()
}

// The network under test is in memory: nothing here reaches the host's.
func TestOnlyLoopbackIsReachable(t *testing.T) {
	n := New()
	for family, text := range map[socket.Family]string{unix.AF_INET: "203.0.113.1", unix.AF_INET6: "2001:db8::1"} {
		for _, kind := range []socket.Type{unix.SOCK_STREAM, unix.SOCK_DGRAM} {
			s := mustSocket(t, n, family, kind)
			if err := s.Connect(nobody(), addressOf(family, text, 80)); err != unix.ENETUNREACH {
				t.Errorf("%v to %s: got %v, want ENETUNREACH", kind, text, err)
			}
			s.Close()
		}
	}
}

func TestLowPortsNeedTheCapability(t *testing.T) {
	s := mustSocket(t, New(), unix.AF_INET, unix.SOCK_STREAM)
	defer s.Close()
	caller, web := nobody(), addressOf(unix.AF_INET, "0.0.0.0", 80)
	if err := s.Bind(caller, web); err != unix.EACCES {
		t.Errorf("without it: got %v, want EACCES", err)
	}
	caller.credentials.Effective = 1 << unix.CAP_NET_BIND_SERVICE
	if err := s.Bind(caller, web); err != nil {
		t.Errorf("with it: %v", err)
	}
}

// retry repeats a call, as the syscalls do, until it succeeds.
func retry(t *testing.T, s socket.Socket, try func() error) {
	t.Helper()
	entry, woken := waiter.NewChannelEntry(waiter.AllEvents)
	s.Subscribe(&entry)
	defer s.Unsubscribe(&entry)
	for {
		switch err := try(); err {
		case nil:
			return
		case unix.EAGAIN, unix.EINPROGRESS, unix.EALREADY:
		default:
			t.Fatal(err)
		}
		select {
		case <-woken:
		case <-time.After(time.Minute):
			t.Fatal("the socket never became ready")
		}
	}
}

func TestTinyWritesFillTheSendBuffer(t *testing.T) {
	t.Run("as packets", func(t *testing.T) { fillWithTinyWrites(t, true, 8*maxWaitingWrites) })
	t.Run("by the shortcut", func(t *testing.T) { fillWithTinyWrites(t, false, 4<<20) })
}

func fillWithTinyWrites(t *testing.T, packets bool, most int) {
	n, caller := New(), nobody()
	listener, client := mustSocket(t, n, unix.AF_INET, unix.SOCK_STREAM), mustSocket(t, n, unix.AF_INET, unix.SOCK_STREAM)
	var server socket.Socket
	retry(t, listener, func() error { return listener.Listen(caller, 1) })
	retry(t, client, func() error { return client.Connect(caller, listener.LocalAddress()) })
	retry(t, listener, func() (err error) { server, _, err = listener.Accept(); return err })
	defer listener.Close()
	defer client.Close()
	defer server.Close()

	// The peer's window fills with bulk, so that what follows has to wait.
	n.rawTCP.Add(int32(oneIf(packets)))
	sent := 0
	write := func(size int) error {
		n, err := client.Write(caller, make([]byte, size))
		sent += n
		return err
	}
	for sent < 1<<20 {
		retry(t, client, func() error { return write(4096) })
	}
	for tiny := 0; ; tiny++ {
		if err := write(1); err == unix.EAGAIN {
			break
		} else if err != nil || tiny > most {
			t.Fatalf("%d writes of one byte are queued, and the next gives %v", tiny, err)
		}
	}
	for buffer := make([]byte, 1<<16); sent > 0; {
		retry(t, server, func() error {
			n, err := server.Read(caller, buffer)
			sent -= n
			return err
		})
	}
	retry(t, client, func() error { return write(1) })
}

// The library panics on states that it does not expect, so no order of calls
// may lead it to one.
func TestAnyOrderOfCallsFailsCleanly(t *testing.T) {
	n, caller := New(), nobody()
	hosts := []string{"0.0.0.0", "127.0.0.1", "127.255.255.255", "224.0.0.1", "255.255.255.255", "::", "::1", "::ffff:0.0.0.0", "ff02::1", "fe80::1"}
	rapid.Check(t, func(t *rapid.T) {
		var sockets []socket.Socket
		defer func() {
			for _, s := range sockets {
				s.Close()
			}
			if b := n.budget; b.used.Load() != 0 || len(b.accounts)+len(b.listeners) != 0 {
				t.Errorf("closed sockets left %d bytes, %d accounts and %d listeners", b.used.Load(), len(b.accounts), len(b.listeners))
			}
		}()
		kind := rapid.SampledFrom([]socket.Type{unix.SOCK_STREAM, unix.SOCK_DGRAM}).Draw(t, "type")
		for _, family := range []socket.Family{unix.AF_INET, unix.AF_INET, unix.AF_INET6, unix.AF_INET6} {
			sockets = append(sockets, mustSocket(t, n, family, kind))
		}
		sockets = append(sockets, mustSocket(t, n, unix.AF_NETLINK, unix.SOCK_RAW))
		pick := func() socket.Socket { return sockets[rapid.IntRange(0, 255).Draw(t, "socket")%len(sockets)] }
		address := func(s socket.Socket) socket.Address {
			switch rapid.IntRange(0, 3).Draw(t, "source") {
			case 0:
				return rapid.SliceOfN(rapid.Byte(), 0, 30).Draw(t, "bytes")
			case 1:
				return addressOf(s.Kind().Family, rapid.SampledFrom(hosts).Draw(t, "host"), 0)
			}
			return pick().LocalAddress()
		}
		for range 200 {
			var err error
			switch s := pick(); rapid.IntRange(0, 9).Draw(t, "call") {
			case 0:
				err = s.Bind(caller, address(s))
			case 1, 2:
				err = s.Connect(caller, address(s))
			case 3:
				err = s.Listen(caller, rapid.IntRange(0, 2).Draw(t, "backlog"))
			case 4:
				var accepted socket.Socket
				if accepted, _, err = s.Accept(); err == nil {
					sockets = append(sockets, accepted)
				}
			case 5:
				err = s.Shutdown(socket.Directions(rapid.IntRange(1, 3).Draw(t, "directions")))
			case 6:
				_, err = s.Send(caller, rapid.SliceOfN(rapid.Byte(), 0, 64).Draw(t, "data"), socket.Outgoing{To: address(s)})
			case 7:
				s.Ready(0)
				_, err = s.Receive(make([]byte, 8), 0)
			default:
				o := socket.Option{
					Level: rapid.SampledFrom([]int32{unix.SOL_SOCKET, unix.SOL_IP, unix.SOL_IPV6, unix.SOL_TCP}).Draw(t, "level"),
					Name:  rapid.Int32Range(0, 70).Draw(t, "name"),
				}
				if err = s.SetOption(caller, o, socket.Encode([4]int32{rapid.Int32().Draw(t, "value")})); err == nil {
					if _, err := s.Option(nobody(), o); err != nil {
						t.Fatalf("option %v can be set but not read: %v", o, err)
					}
				}
			}
			if _, isErrno := err.(unix.Errno); err != nil && !isErrno {
				t.Fatalf("%v is not an errno", err)
			}
		}
	})
}

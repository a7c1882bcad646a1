package broker

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/policy"
)

// greeter speaks first, and then tells all that each connection brought.
func greeter(t *testing.T, greeting string) (at netip.AddrPort, heard <-chan string) {
	listener, at := listenTCP(t)
	all := make(chan string, 100)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				fmt.Fprint(conn, greeting)
				text, _ := io.ReadAll(conn)
				all <- string(text)
			}()
		}
	}()
	return at, all
}

func TestAFallenSentryGetsNoMoreThanTheRulesAllow(t *testing.T) {
	allowed, _ := greeter(t, "")
	forbidden, heard := greeter(t, "")
	datagrams := must(net.ListenPacket("udp4", "127.0.0.1:0"))
	defer datagrams.Close() //nolint:errcheck // It is only read.
	udp := netip.MustParseAddrPort(datagrams.LocalAddr().String())
	rules := rulesOf(fmt.Sprintf("one.test:%d one.test:%d +one.test:127.0.0.1 +two.test:127.0.0.1", allowed.Port(), udp.Port()))
	rules.Publish = []policy.Port{{Host: 0, Guest: 80, UDP: true}} // The host picks one.
	s := newSentry(t, &Fence{Rules: rules})
	name := s.standIn("one.test", allowed.Port())
	if _, err := s.connect(name); err != nil {
		t.Fatal(err)
	}
	for _, to := range []netip.AddrPort{
		allowed, forbidden, // by address, although a name that is allowed leads there
		netip.AddrPortFrom(name.Addr(), forbidden.Port()), netip.AddrPortFrom(name.Addr(), 0),
		netip.AddrPortFrom(netip.AddrFrom16(forbidden.Addr().As16()), forbidden.Port()), {},
	} {
		if _, err := s.connect(to); err == nil {
			t.Errorf("it connected to %v", to)
		}
	}
	s.wantDenials("not-allowed", "not-allowed", "not-allowed one.test", "not-allowed one.test", "not-allowed")
	if v := s.server.guard.decide(TCP, netip.AddrPortFrom(name.Addr().Next(), allowed.Port())); v.denied == "" {
		t.Error("a stand-in that it guessed is allowed")
	}

	for _, protocol := range []Protocol{TCP, UDP} {
		if flow, err := s.Listen(protocol, loopback(81), false); flow != nil || err != nil {
			t.Errorf("it published a port of its choice: %v", err)
		}
	}
	for _, flow := range []*Flow{must(s.Open(UDP, udp.Addr())), must(s.Listen(UDP, loopback(80), false))} {
		for _, to := range []netip.AddrPort{udp, netip.AddrPortFrom(name.Addr(), udp.Port())} {
			flow.Offer(Message{Kind: Data, Remote: to, Payload: []byte("QUIC")})
			if _, m, err := flow.next(false); err != nil || m.Kind != Refused {
				t.Errorf("a datagram to %v: got %+v, %v", to, m, err)
			}
		}
		flow.Close()
		s.wantDenials("not-allowed", "unchecked one.test")
	}
	if v := s.server.guard.decide(Ping, netip.AddrPortFrom(name.Addr(), 0)); v.denied == "" {
		t.Error("it may ping a name")
	}
	// Loopback keeps its order, so anything that got through would come before these.
	_, _ = datagrams.WriteTo([]byte("last"), datagrams.LocalAddr())
	last := must(net.Dial("tcp4", forbidden.String()))
	fmt.Fprint(last, "last")
	last.Close()
	packet := make([]byte, 4)
	if _, _, _ = datagrams.ReadFrom(packet); string(packet) != "last" || <-heard != "last" {
		t.Error("something got through")
	}
}

func TestANameIsCheckedAgainWhenItsAddressChanges(t *testing.T) {
	at, _ := greeter(t, "")
	s := newSentry(t, &Fence{Rules: rulesOf("one.test 127.0.0.1")})
	s.names.Set("one.test", "127.0.0.1")
	to := s.standIn("one.test", at.Port())
	s.names.Set("one.test", "127.0.0.2")
	if _, err := s.connect(to); err != nil {
		t.Fatal(err)
	}
	names := s.server.guard.names
	names.mu.Lock()
	names.entries["one.test"].found = time.Time{}
	names.mu.Unlock()
	if _, err := s.connect(to); err != unix.EACCES {
		t.Errorf("got %v", err)
	}
	s.wantDenials("private-address one.test")
}

func TestAnAllowedNameOpensNoOtherAtItsAddress(t *testing.T) {
	at, heard := greeter(t, "")
	s := newSentry(t, &Fence{Rules: rulesOf("one.test two.test +one.test:127.0.0.1 +two.test:127.0.0.1")})
	one := s.standIn("one.test", at.Port())
	if one == s.standIn("two.test", at.Port()) {
		t.Fatal("two names have one stand-in")
	}
	for name, denial := range map[string]string{"two.test": "server-name two.test", "one.test.evil.test": "server-name one.test.evil.test", "": "unchecked one.test"} {
		err := tls.Client(must(s.connect(one)), &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake()
		if got := <-heard; got != "" || err == nil {
			t.Errorf("%q: the server heard %q (%v)", name, got, err)
		}
		s.wantDenials(denial)
	}
	const first = "GET / HTTP/1.1\r\nHost: one.test\r\n\r\n"
	conn := must(s.connect(one))
	for _, c := range first + "GET / HTTP/1.1\r\nHost: two.test\r\n\r\n" {
		fmt.Fprint(conn, string(c))
	}
	if got := <-heard; !strings.HasPrefix(first, got) {
		t.Errorf("the server heard %q", got)
	}
	s.wantDenials("server-name two.test")
}

func TestAServerMaySpeakFirst(t *testing.T) {
	const greeting = "220 ready\r\n"
	at, heard := greeter(t, greeting)
	s, _ := newSecretSentry(t) // The host has a secret too, as a code host with SSH would.
	conn := must(s.connect(s.standIn("api.test", at.Port())))
	if got, err := io.ReadAll(io.LimitReader(conn, int64(len(greeting)))); string(got) != greeting {
		t.Fatalf("got %q, %v", got, err)
	}
	sent := "EHLO " + placeholder + "\r\n" + strings.Repeat("x", 1<<20)
	fmt.Fprint(conn, sent)
	conn.flow.End()
	if got := <-heard; got != sent {
		t.Errorf("the server heard %d bytes: %.50q", len(got), got)
	}
	kinds := map[Kind]bool{}
	for range 2 {
		_, m, _ := conn.flow.next(false)
		kinds[m.Kind] = true
	}
	if !kinds[Done] || !kinds[End] {
		t.Errorf("the connection ended with %v", kinds)
	}
}

func TestPassagesAreBoundedAndGivenBack(t *testing.T) {
	at, heard := greeter(t, "")
	s := newSentry(t, &Fence{Rules: rulesOf("one.test +one.test:127.0.0.1")})
	to := s.standIn("one.test", at.Port())
	s.server.guard.passages.Store(maxPassages - 1)
	conn := must(s.connect(to))
	if _, err := s.connect(to); err != unix.ENOBUFS {
		t.Errorf("beyond the bound: got %v", err)
	}
	fmt.Fprint(conn, "\x16\x03\x01\x10\x00\x01") // and no more of that hello
	conn.flow.Close()
	<-heard
	s.awaitIdle()
	if _, err := s.connect(to); err != nil {
		t.Error(err)
	}
}

// awaitIdle returns once every flow has been given back.
func (s *sentry) awaitIdle() {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); s.server.room.Load() != maxFlows; time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("%d flows remain", maxFlows-s.server.room.Load())
		}
	}
}

// Under rules that allow nothing, no request and no message gets a connection or a port, or
// keeps a flow. Whatever the fuzzer makes, the address is set to the test's own.
func FuzzProtocol(f *testing.F) {
	encode := func(m Message) []byte { return append([]byte(nil), new(Buffer).encode(&m)...) }
	query := must(question("one.test", dnsmessage.TypeA).Pack())
	dns := netip.AddrPortFrom(StandIns().Addr(), DNSPort)
	f.Add(encode(Message{Kind: dial, Protocol: TCP, Remote: dns}), encode(Message{Kind: Data, Payload: append([]byte{0, byte(len(query))}, query...)}))
	f.Add(encode(Message{Kind: dial, Protocol: TCP, Remote: loopback(1)}), encode(Message{Kind: End}))
	f.Add(encode(Message{Kind: open, Protocol: UDP, Local: loopback(0)}), encode(Message{Kind: Data, Remote: dns, Payload: query}))
	f.Add(encode(Message{Kind: open, Protocol: UDP, Local: loopback(0)}), encode(Message{Kind: Data, Remote: loopback(1)}))
	f.Add(encode(Message{Kind: listen, Protocol: TCP, Local: loopback(1)}), []byte{1})
	_, own := listenTCP(f)
	aim := func(packet []byte) []byte {
		packet = append([]byte(nil), packet[:min(len(packet), len(Buffer{}))]...)
		if m, err := decode(packet); err == nil && m.Remote.IsValid() {
			if m.Remote.Port() == DNSPort {
				putAddress(packet[4:], dns)
			} else {
				putAddress(packet[4:], own)
			}
		}
		return packet
	}
	f.Fuzz(func(t *testing.T, request, message []byte) {
		s := &sentry{t: t, server: newServer(Policy{Fence: new(Fence)}, nil, maxFlows)}
		r, err := decode(aim(request))
		if err != nil {
			return
		}
		if far, err := s.server.handle(r); err == nil && far != noFlow {
			if r.Kind != open && r.Remote != dns {
				t.Errorf("%+v was granted", r)
			}
			flow := &Flow{newDescriptor(far)}
			_ = flow.send(aim(message)) // The broker may have closed it.
			flow.Close()
		}
		s.awaitIdle()
	})
}

package broker

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/redoubt-sandbox/redoubt/policy"
)

func TestDNSIsNoWayOut(t *testing.T) {
	for _, protocol := range []Protocol{UDP, TCP} {
		s := newSentry(t, &Fence{Rules: rulesOf("one.test *.wild.test +two.test:127.0.0.1")})
		s.names.Set("one.test", "127.0.0.1")
		s.names.Set("two.test", "127.0.0.1")
		ask := func(what string, packet []byte, code dnsmessage.RCode, answers int) {
			t.Helper()
			if got := s.query(protocol, packet); got.RCode != code || len(got.Answers) != answers || got.ID != 7 {
				t.Errorf("%v, %s: got %v and %d answers", protocol, what, got.RCode, len(got.Answers))
			}
		}
		denied := []string{"two.test", "data.one.test", "wild.test", "datawild.test", "one.test.data", "one.test\x00.wild.test", "d ta.wild.test"}
		for i, name := range denied {
			ask(name, must(question(name, dnsmessage.TypeA).Pack()), dnsmessage.RCodeNameError, 0)
			denied[i] = "not-allowed " + name
		}
		s.wantDenials(denied...)
		for _, kind := range []dnsmessage.Type{dnsmessage.TypeTXT, dnsmessage.TypeAAAA, dnsmessage.TypeALL, dnsmessage.TypeAXFR, dnsmessage.TypeHTTPS} {
			ask(kind.String(), must(question("data.wild.test", kind).Pack()), dnsmessage.RCodeSuccess, 0)
		}
		ask("reverse", must(question("1.0.0.127.in-addr.arpa", dnsmessage.TypePTR).Pack()), dnsmessage.RCodeNameError, 0)
		ask("a dot in a label", bytes.Replace(must(question("data-wild.test", dnsmessage.TypeA).Pack()), []byte("-"), []byte("."), 1), dnsmessage.RCodeFormatError, 0)
		two := question("one.test", dnsmessage.TypeA)
		two.Questions = append(two.Questions, question("data.test", dnsmessage.TypeA).Questions...)
		ask("two questions", must(two.Pack()), dnsmessage.RCodeFormatError, 0)
		laden := question("oNe.TeSt", dnsmessage.TypeA)
		laden.Additionals = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: dnsmessage.MustNewName("data.")}, Body: &dnsmessage.TXTResource{TXT: []string{"data"}}}}
		ask("data in the case and in a record", must(laden.Pack()), dnsmessage.RCodeSuccess, 1)
		ask("absent", must(question("absent.wild.test", dnsmessage.TypeA).Pack()), dnsmessage.RCodeNameError, 0)
		s.wantDenials()
		if got, want := s.names.Asked(), []string{"A absent.wild.test", "A one.test", "AAAA absent.wild.test", "AAAA one.test"}; !slices.Equal(got, want) {
			t.Errorf("%v: the server was asked %q", protocol, got)
		}
	}
}

func TestAQuestionThatIsCutShortIsNotAsked(t *testing.T) {
	s := newSentry(t, &Fence{Rules: rulesOf("one.test")})
	for _, name := range []string{"one.test", "two.test"} {
		conn := must(s.connect(netip.AddrPortFrom(StandIns().Addr().Next(), DNSPort)))
		packet := must(question(name, dnsmessage.TypeA).Pack())
		must(conn.Write(append([]byte{0, byte(len(packet) + 1)}, packet...)))
		conn.flow.Close()
	}
	s.awaitIdle()
	s.wantDenials()
	if asked := s.names.Asked(); len(asked) > 0 {
		t.Errorf("the server was asked %q", asked)
	}
}

func TestALookupFallsBackOnTCPAndOnTheNextServer(t *testing.T) {
	f := &Fence{Rules: rulesOf("one.test")}
	s := newSentry(t, f)
	_, deaf := listenTCP(t) // Nothing takes UDP there.
	resolver := Resolver{Servers: append([]netip.AddrPort{deaf}, f.Resolver.Servers...)}
	s.names.Set("one.test", "::1", "127.0.0.1", "127.0.0.2")
	if got, err := resolver.lookUp("one.test"); fmt.Sprint(got) != "[127.0.0.1 127.0.0.2 ::1]" {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := (&Resolver{Servers: resolver.Servers[:1]}).lookUp("one.test"); err != errNoAnswer {
		t.Errorf("with no server: got %v", err)
	}
}

func TestStandInsAreBoundedAndNeverReused(t *testing.T) {
	d := newDirectory(new(Fence))
	for i := range maxNames + 1 {
		name := policy.HostName(fmt.Sprintf("n%d.test", i))
		if e, err := d.enter(name, nil); i < maxNames && d.nameAt(e.standIn) != name || i == maxNames && err != errTooManyNames {
			t.Fatalf("%s: got %v, %v", name, e.standIn, err)
		}
	}
}

// The guard has no server to ask, so a name can be answered only from its pin.
func FuzzQuestions(f *testing.F) {
	for _, name := range []string{"one.test", "ONE.test", "two.test", "1.0.0.127.in-addr.arpa"} {
		f.Add(must(question(name, dnsmessage.TypeA).Pack()))
	}
	g := newGuard(&Fence{Rules: rulesOf("one.test +one.test:127.0.0.1 +two.test:127.0.0.1")}, nil)
	f.Fuzz(func(t *testing.T, query []byte) {
		var response dnsmessage.Message
		if packet := g.answer(query); packet == nil {
			return
		} else if err := response.Unpack(packet); err != nil {
			t.Fatal(err)
		}
		if response.RCode == dnsmessage.RCodeServerFailure || len(response.Answers) > 0 && !bytes.EqualFold([]byte(response.Questions[0].Name.String()), []byte("one.test.")) {
			t.Errorf("got %#v", response)
		}
	})
}

func FuzzAnswers(f *testing.F) {
	query := question("one.test", dnsmessage.TypeA)
	answer := *query
	answer.Response = true
	header := dnsmessage.ResourceHeader{Name: query.Questions[0].Name}
	answer.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.CNAMEResource{CNAME: header.Name}}, {Header: header, Body: &dnsmessage.AResource{}}}
	f.Add(must(answer.Pack()))
	answer.ID++
	f.Add(must(answer.Pack()))
	f.Fuzz(func(t *testing.T, packet []byte) {
		addresses, _ := parseAnswer(packet, query)
		if len(addresses) > maxAddresses || len(addresses) > 0 && (packet[0] != 0 || packet[1] != 7) ||
			slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !a.IsValid() || a.Is4In6() }) {
			t.Errorf("got %v", addresses)
		}
	})
}

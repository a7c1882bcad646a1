package broker

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/redoubt-sandbox/redoubt/policy"
)

// A Resolver is how the host finds addresses. A name is asked as it stands, with no search list.
type Resolver struct {
	// Hosts is from /etc/hosts. Unlike a pin, an entry does not vouch for a private address.
	Hosts   []policy.Pin
	Servers []netip.AddrPort
}

const (
	// maxAddresses bounds those of each family that are kept for a name.
	maxAddresses = 4
	// askTime is how long a server has to answer, and askRounds how often each is asked.
	askTime, askRounds = 3 * time.Second, 2
	// maxAnswer is more than a server sends over UDP unless it is invited to.
	maxAnswer = 4096
)

var (
	errNoSuchName = errors.New("no such name")
	errNoAnswer   = errors.New("no server answered")
	errStray      = errors.New("not an answer to the question")
	errTruncated  = errors.New("the answer needs TCP")
)

// lookUp returns at least one address, with IPv4 first. Nothing of the guest's own
// question but the name is in what it sends.
func (r *Resolver) lookUp(name policy.HostName) ([]netip.Addr, error) {
	if listed := (&policy.Network{Pins: r.Hosts}).Pinned(name); listed != nil {
		return listed, nil
	}
	var found [2][]netip.Addr
	var failures [2]error
	var both sync.WaitGroup
	for i, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA} {
		both.Go(func() { found[i], failures[i] = r.ask(name, kind) })
	}
	both.Wait()
	if addresses := slices.Concat(found[:]...); len(addresses) > 0 {
		return addresses, nil
	} else if failures[0] != nil || failures[1] != nil {
		return nil, errNoAnswer
	}
	return nil, errNoSuchName
}

func (r *Resolver) ask(name policy.HostName, kind dnsmessage.Type) ([]netip.Addr, error) {
	var id [2]byte
	_, _ = rand.Read(id[:]) // It does not fail.
	query := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: binary.BigEndian.Uint16(id[:]), RecursionDesired: true},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(string(name) + "."), Type: kind, Class: dnsmessage.ClassINET}},
	}
	for _, server := range slices.Repeat(r.Servers, askRounds) {
		addresses, err := exchange(UDP, server, &query)
		if err == errTruncated {
			addresses, err = exchange(TCP, server, &query)
		}
		if err == nil {
			return addresses, nil
		}
	}
	return nil, errNoAnswer
}

// exchange asks one server once, from a new socket and so from a random port.
func exchange(protocol Protocol, server netip.AddrPort, query *dnsmessage.Message) ([]netip.Addr, error) {
	packet, err := query.Pack()
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(askTime)
	host, err := connect(protocol, server, deadline)
	if err != nil {
		return nil, err
	}
	defer host.close()
	_ = host.file.SetDeadline(deadline) // It is open.
	if protocol == TCP {
		if err = writeFramed(host.file, packet); err == nil {
			packet, err = readFramed(host.file, maxPayload)
		}
		if err != nil {
			return nil, err
		}
		return parseAnswer(packet, query)
	}
	if _, err := host.file.Write(packet); err != nil {
		return nil, err
	}
	for answer := make([]byte, maxAnswer); ; {
		n, err := host.file.Read(answer)
		if err != nil {
			return nil, err
		} else if addresses, err := parseAnswer(answer[:n], query); err != errStray {
			return addresses, err
		}
	}
}

// parseAnswer returns no addresses and no error for a name that has none of the kind.
// The server has followed any aliases.
func parseAnswer(packet []byte, query *dnsmessage.Message) (addresses []netip.Addr, err error) {
	var p dnsmessage.Parser
	header, err := p.Start(packet)
	if err != nil || !header.Response || header.ID != query.ID {
		return nil, errStray
	}
	asked := query.Questions[0]
	q, err := p.Question()
	switch {
	case err != nil || q.Type != asked.Type || !strings.EqualFold(q.Name.String(), asked.Name.String()) || p.SkipAllQuestions() != nil:
		return nil, errStray
	case header.Truncated:
		return nil, errTruncated
	case header.RCode == dnsmessage.RCodeNameError:
		return nil, nil
	case header.RCode != dnsmessage.RCodeSuccess:
		return nil, errNoAnswer
	}
	for len(addresses) < maxAddresses {
		h, err := p.AnswerHeader()
		if err == dnsmessage.ErrSectionDone {
			break
		}
		record, malformed := p.UnknownResource()
		if err != nil || malformed != nil {
			return nil, errNoAnswer
		}
		if address, ok := netip.AddrFromSlice(record.Data); ok && h.Type == asked.Type {
			addresses = append(addresses, address.Unmap())
		}
	}
	return addresses, nil
}

// Over TCP, each message of DNS follows its length.

func writeFramed(to io.Writer, packet []byte) error {
	_, err := to.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(packet))), packet...))
	return err
}

func readFramed(from io.Reader, limit int) ([]byte, error) {
	var prefix [2]byte
	if _, err := io.ReadFull(from, prefix[:]); err != nil {
		return nil, err
	}
	size := int(binary.BigEndian.Uint16(prefix[:]))
	if size > limit {
		return nil, io.ErrShortBuffer
	}
	packet := make([]byte, size)
	_, err := io.ReadFull(from, packet)
	return packet, err
}

// Package testnet has the certificate authority and the name server that tests of the
// network's rules set up. It is not an API, and only tests import it.
package testnet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/binary"
	"encoding/pem"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// An Authority signs certificates.
type Authority struct {
	PEM []byte

	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

func template(name string) *x509.Certificate {
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour)}
}

// NewAuthority returns one that nobody trusts yet.
func NewAuthority() *Authority {
	key, self := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), template("test "+rand.Text())
	self.IsCA, self.BasicConstraintsValid, self.KeyUsage = true, true, x509.KeyUsageCertSign
	encoded := must(x509.CreateCertificate(rand.Reader, self, self, key.Public(), key))
	return &Authority{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: encoded}), must(x509.ParseCertificate(encoded)), key}
}

// Pool has a alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.certificate)
	return pool
}

// Issue returns a server's certificate for names or addresses.
func (a *Authority) Issue(hosts ...string) tls.Certificate {
	key, leaf := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), template(hosts[0])
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, address)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	return tls.Certificate{Certificate: [][]byte{must(x509.CreateCertificate(rand.Reader, leaf, a.certificate, key.Public(), a.key))}, PrivateKey: key}
}

// A NameServer answers from a table, and remembers what it was asked.
type NameServer struct {
	mu    sync.Mutex
	table map[string][]netip.Addr
	asked []string
}

// Set gives a name its addresses. If there are more than two, UDP's answer is truncated.
func (s *NameServer) Set(name string, addresses ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.table == nil {
		s.table = map[string][]netip.Addr{}
	}
	s.table[name] = nil
	for _, a := range addresses {
		s.table[name] = append(s.table[name], netip.MustParseAddr(a))
	}
}

// Asked returns each distinct question, such as "A example.test", in sorted order.
func (s *NameServer) Asked() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(s.asked)))
}

// ServeUDP returns when the socket is closed.
func (s *NameServer) ServeUDP(socket net.PacketConn) {
	for packet := make([]byte, 4096); ; {
		n, from, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		_, _ = socket.WriteTo(s.answer(packet[:n], 2), from) // The client will ask again.
	}
}

// ServeTCP answers one question on each connection, until the listener is closed.
func (s *NameServer) ServeTCP(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) == nil {
			query, _ := io.ReadAll(io.LimitReader(conn, int64(size)))
			answer := s.answer(query, 100)
			_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...))
		}
		conn.Close()
	}
}

func (s *NameServer) answer(query []byte, room int) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	var m dnsmessage.Message
	if m.Unpack(query) != nil || len(m.Questions) != 1 || len(m.Answers)+len(m.Authorities)+len(m.Additionals) > 0 {
		s.asked = append(s.asked, "more than a question: "+string(query))
		return nil
	}
	q := m.Questions[0]
	name := strings.TrimSuffix(q.Name.String(), ".")
	s.asked = append(s.asked, strings.TrimPrefix(q.Type.String(), "Type")+" "+name)
	addresses, exists := s.table[name]
	if m.Response, m.Truncated = true, len(addresses) > room; !exists {
		m.RCode = dnsmessage.RCodeNameError
	}
	for _, a := range addresses {
		header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
		switch {
		case m.Truncated:
		case a.Is4() && q.Type == dnsmessage.TypeA:
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: a.As4()}})
		case a.Is6() && q.Type == dnsmessage.TypeAAAA:
			m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: a.As16()}})
		}
	}
	return must(m.Pack())
}

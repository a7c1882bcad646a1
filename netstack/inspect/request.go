package inspect

import (
	"bufio"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/redoubt-sandbox/redoubt/policy"
)

// A Site is the host that a connection leads to: a name, or if that is empty an address.
type Site struct {
	Name    policy.HostName
	Address netip.Addr
}

func (s Site) String() string {
	if s.Name == "" {
		return s.Address.String()
	}
	return string(s.Name)
}

// A WrongHost is the error for a message that names another host, as the guest wrote that.
type WrongHost string

func (w WrongHost) Error() string { return "the message is for another host" }

// CheckName returns nil if a TLS server name, or the host of a URL, is s.
func (s Site) CheckName(host string) error {
	if name, err := policy.ParseHostName(host); err == nil && name == s.Name {
		return nil
	} else if address, err := netip.ParseAddr(host); err == nil && s.Name == "" && address == s.Address {
		return nil
	} else if host == "" {
		return ErrMalformed
	}
	return WrongHost(host)
}

func (s Site) checkAuthority(host string) error {
	if colon := strings.LastIndexByte(host, ':'); colon >= 0 && strings.Trim(host[colon+1:], "0123456789") == "" {
		host = host[:colon]
	}
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") && strings.Contains(host, ":") {
		host = host[1 : len(host)-1]
	}
	return s.CheckName(host)
}

type request struct {
	head
	method    string
	isOld     bool // HTTP/1.0
	length    length
	webSocket bool
}

// readRequest returns a request that is for s and no other host.
func (s Site) readRequest(guest *bufio.Reader) (r *request, err error) {
	r = new(request)
	if r.head, err = readHead(guest); err != nil {
		return nil, err
	}
	words := strings.Split(r.line, " ")
	if len(words) != 3 || !isToken(words[0]) || strings.Contains(r.line, "\t") || words[2] != "HTTP/1.1" && words[2] != "HTTP/1.0" {
		return nil, ErrMalformed
	}
	r.method, r.isOld = words[0], words[2] == "HTTP/1.0"
	hosts := r.fields.values("Host")
	if len(hosts) != 1 {
		return nil, ErrMalformed
	} else if err := s.checkAuthority(hosts[0]); err != nil {
		return nil, err
	} else if err := s.checkTarget(r.method, words[1]); err != nil {
		return nil, err
	}
	if r.length, err = r.fields.bodyLength(); err != nil || r.length == chunked && r.isOld || slices.ContainsFunc(r.fields, mimicsFraming) {
		return nil, ErrMalformed
	} else if r.length == unstated {
		r.length = 0
	}
	// After any other upgrade, such as to HTTP/2, the guest could name hosts unseen.
	if r.webSocket = r.fields.get("Upgrade") == "websocket" && r.length == 0; !r.webSocket {
		r.fields.remove("Upgrade", "HTTP2-Settings")
	}
	return r, nil
}

// checkTarget sees to a whole URL, which a server prefers to the Host field.
func (s Site) checkTarget(method, target string) error {
	if strings.EqualFold(method, "CONNECT") {
		return ErrMalformed
	} else if strings.HasPrefix(target, "/") || target == "*" {
		return nil
	}
	scheme, rest, _ := strings.Cut(target, "://")
	if scheme != "http" && scheme != "https" {
		return ErrMalformed
	}
	authority, _, _ := strings.Cut(rest, "/")
	return s.checkAuthority(authority)
}

// mimicsFraming finds a field that a CGI server would take for one that gives the length.
func mimicsFraming(f field) bool { return f.is("Content_Length") || f.is("Transfer_Encoding") }

// send passes a request on, with its body. Trailers are dropped, as some servers merge
// them into the head.
func (r *request) send(host io.Writer, guest *bufio.Reader) error {
	if _, err := host.Write(r.bytes()); err != nil || r.length == 0 {
		return err
	} else if r.length != chunked {
		_, err := io.Copy(host, newBody(guest, r.length))
		return err
	}
	_, err := io.Copy(chunker{host}, newBody(guest, chunked))
	if err == nil {
		_, err = host.Write(lastChunk(nil))
	}
	return err
}

// PassRequests carries plain HTTP to s until the guest has ended. Each request must be
// for s. It calls withheld for each secret whose placeholder one holds.
func (s Site) PassRequests(host io.Writer, from io.Reader, secrets []Secret, withheld func(Secret)) error {
	for guest := bufio.NewReader(from); ; {
		r, err := s.readRequest(guest)
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		r.fields.fill(secrets, func(secret Secret) bool {
			withheld(secret)
			return false
		})
		if err := r.send(host, guest); err != nil {
			return err
		}
		// The responses are not read, so the server may have declined. But a client's
		// frame has a bit set in its second byte that no request has.
		if r.webSocket {
			if next, err := guest.Peek(2); err == nil && next[1]&maskedFrame != 0 {
				_, err := guest.WriteTo(host)
				return err
			}
		}
	}
}

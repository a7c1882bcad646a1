// Package inspect reads, for the broker, what a guest sends to an allowed name: a TLS
// hello, or HTTP/1 requests. It puts secrets into requests, and masks them in
// responses. It is not an API.
//
// Both ends may be hostile, so every buffer has a bound. A server must never read a
// request differently than this package did: what is ambiguous is refused, and chunks
// are framed anew. It does without net/http, which reorders headers and would add to
// the start of every process.
package inspect

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// ErrMalformed is for TLS or HTTP that does not say plainly which host it is for.
var ErrMalformed = errors.New("malformed or ambiguous message")

// A Protocol is what a connection turns out to carry.
type Protocol uint8

// The protocols. Other is all that names no host at its start, such as SSH.
const (
	Other Protocol = iota
	TLS
	HTTP
)

// An Opening is the start of what a guest sends.
type Opening struct {
	Protocol Protocol
	// ServerName is that of TLS, as it was sent. It may be empty.
	ServerName string

	read []byte
	sent int // of read
}

// ReadOpening reads enough to tell the protocol. Some protocols wait for an answer to
// less than a line, so text goes to host as it comes, but for the end of an HTTP request's line.
func ReadOpening(host io.Writer, guest *bufio.Reader) (o Opening, err error) {
	if startsTLS(guest) {
		o.Protocol = TLS
		o.read, o.ServerName, err = readHello(guest)
		return o, err
	}
	var line firstLine
	for {
		if _, err := guest.Peek(1); err == io.EOF {
			return o, nil
		} else if err != nil {
			return o, err
		}
		part, _ := guest.Peek(guest.Buffered())
		if line.scan(part) {
			if line.isHTTP {
				o.Protocol = HTTP
			}
			if line.isHTTP && line.length > maxHead {
				return o, ErrMalformed
			}
			return o, nil
		}
		if _, err := host.Write(part); err != nil {
			return o, err
		}
		if line.length <= maxHead {
			o.read = append(o.read, part...)
			o.sent = len(o.read)
		}
		_, _ = guest.Discard(len(part)) // They are buffered.
	}
}

// Resume returns the connection as if ReadOpening had not been: guest repeats what that
// read, and host drops what that sent.
func (o Opening) Resume(host io.Writer, guest io.Reader) (io.Writer, io.Reader) {
	return &skipper{host, o.sent}, io.MultiReader(bytes.NewReader(o.read), guest)
}

type skipper struct {
	to   io.Writer
	skip int
}

func (s *skipper) Write(data []byte) (int, error) {
	skipped := min(s.skip, len(data))
	if s.skip -= skipped; skipped == len(data) {
		return skipped, nil
	}
	n, err := s.to.Write(data[skipped:])
	return skipped + n, err
}

// A firstLine looks for a version of HTTP in the first line that is not blank. It is
// as lenient as any server, so that no request passes for another protocol.
type firstLine struct {
	length  int
	begun   bool
	spaced  bool // after its first word
	matched int  // of the mark
	isHTTP  bool
}

// scan reports whether the answer is known.
func (l *firstLine) scan(part []byte) (done bool) {
	const mark = "HTTP/"
	for _, c := range part {
		// Python's server splits at the separators from 0x1c up too. Many servers take a
		// control character in a path, so only one in the method shows a binary protocol.
		blank := '\t' <= c && c <= '\r' || 0x1c <= c && c <= ' '
		if l.length++; c == '\n' && l.begun || c < ' ' && !blank && !l.spaced {
			return true
		}
		l.begun, l.spaced = l.begun || !blank, l.spaced || l.begun && blank
		if 'a' <= c && c <= 'z' {
			c -= 'a' - 'A'
		}
		if c != mark[l.matched] {
			l.matched = 0
		}
		if c == mark[l.matched] {
			l.matched++
		}
		if l.isHTTP = l.matched == len(mark); l.isHTTP {
			return true
		}
	}
	return false
}

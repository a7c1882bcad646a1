package inspect

import (
	"bufio"
	"io"
	"slices"
)

// The numbers of TLS.
const (
	recordHeader = 5
	maxRecord    = 1 << 14

	changeCipherRecord, alertRecord, handshakeRecord, heartbeatRecord = 20, 21, 22, 24

	clientHello         = 1
	serverNameExtension = 0
)

// maxHello bounds the records of a hello, with their headers.
const maxHello = 64 << 10

// startsTLS reports whether a server might take the first bytes for a record. Some
// skip alerts and empty records before a hello, and some ignore a record's version.
func startsTLS(guest *bufio.Reader) bool {
	if first, err := guest.Peek(1); err != nil || first[0] < changeCipherRecord || first[0] > heartbeatRecord {
		return false
	}
	b, err := guest.Peek(recordHeader + 1)
	return err == nil && (b[1] == 3 || b[0] == handshakeRecord && b[5] == clientHello || b[0] == alertRecord && b[3] == 0 && b[4] == 2)
}

// readHello reads the records that hold a ClientHello, which must be the first and hold nothing else.
func readHello(guest io.Reader) (records []byte, serverName string, err error) {
	take := func(n int) ([]byte, error) {
		if len(records)+n > maxHello {
			return nil, ErrMalformed
		}
		records = slices.Grow(records, n)[:len(records)+n]
		_, err := io.ReadFull(guest, records[len(records)-n:])
		return records[len(records)-n:], err
	}
	for message := []byte(nil); ; {
		header, err := take(recordHeader)
		if err != nil {
			return nil, "", err
		}
		size := int(header[3])<<8 | int(header[4])
		if header[0] != handshakeRecord || size == 0 || size > maxRecord {
			return nil, "", ErrMalformed
		}
		fragment, err := take(size)
		if err != nil {
			return nil, "", err
		} else if message = append(message, fragment...); message[0] != clientHello {
			return nil, "", ErrMalformed
		}
		rest := cursor{data: message[1:]}
		if body := rest.vector(3); !rest.overrun {
			if serverName, ok := findServerName(body); ok && len(rest.data) == 0 {
				return records, serverName, nil
			}
			return nil, "", ErrMalformed
		}
	}
}

// findServerName refuses a hello with two names, as servers differ on which counts.
func findServerName(hello cursor) (name string, ok bool) {
	hello.take(2 + 32) // the version and the random bytes
	hello.vector(1)    // the session
	hello.vector(2)    // the ciphers
	hello.vector(1)    // the compression methods
	if len(hello.data) == 0 {
		return "", !hello.overrun
	}
	extensions := hello.vector(2)
	for len(extensions.data) > 0 {
		kind, body := extensions.number(2), extensions.vector(2)
		if kind != serverNameExtension {
			continue
		}
		names := body.vector(2)
		nameType, text := names.number(1), names.vector(2)
		if name != "" || nameType != 0 || len(text.data) == 0 || len(names.data)+len(body.data) > 0 {
			return "", false
		}
		name = string(text.data)
	}
	return name, !hello.overrun && !extensions.overrun && len(hello.data) == 0
}

// A cursor reads TLS's encoding. Once it has overrun, all that it reads is empty.
type cursor struct {
	data    []byte
	overrun bool
}

func (c *cursor) take(n int) (taken []byte) {
	if n > len(c.data) {
		c.data, c.overrun = nil, true
		return nil
	}
	taken, c.data = c.data[:n], c.data[n:]
	return taken
}

func (c *cursor) number(size int) (n int) {
	for _, b := range c.take(size) {
		n = n<<8 | int(b)
	}
	return n
}

// vector reads a length of size bytes, and that many bytes.
func (c *cursor) vector(size int) cursor { return cursor{data: c.take(c.number(size))} }

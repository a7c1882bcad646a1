package inspect

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// A script is a connection that has something to read, and keeps what is written.
type script struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (s *script) Read(b []byte) (int, error)  { return s.in.Read(b) }
func (s *script) Write(b []byte) (int, error) { return s.out.Write(b) }

func realHello(name string) []byte {
	conn := &script{in: strings.NewReader("")}
	_ = tls.Client(conn, &tls.Config{ServerName: name, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake() // Nobody answers.
	return conn.out.Bytes()
}

func withLength(size int, parts ...[]byte) []byte {
	data := slices.Concat(parts...)
	return append([]byte{byte(len(data) >> 16), byte(len(data) >> 8), byte(len(data))}[3-size:], data...)
}

func records(message []byte, size int) (all []byte) {
	for part := range slices.Chunk(message, size) {
		all = slices.Concat(all, []byte{handshakeRecord, 3, 1}, withLength(2, part))
	}
	return all
}

func nameExtension(names ...string) []byte {
	var list []byte
	for _, name := range names {
		list = slices.Concat(list, []byte{0}, withLength(2, []byte(name)))
	}
	return append([]byte{0, 0}, withLength(2, withLength(2, list))...)
}

func helloWith(extensions ...[]byte) []byte {
	return append([]byte{clientHello}, withLength(3, make([]byte, 34), []byte{0, 0, 2, 0x13, 1, 1, 0}, withLength(2, extensions...))...)
}

// open returns what the host would have in the end, if all were let through.
func open(from io.Reader) (o Opening, early, all string, err error) {
	var host strings.Builder
	guest := bufio.NewReader(from)
	if o, err = ReadOpening(&host, guest); err != nil {
		return o, host.String(), "", err
	}
	early = host.String()
	_, err = io.Copy(o.Resume(&host, guest))
	return o, early, host.String(), err
}

func TestAHelloIsFoundHoweverItIsCut(t *testing.T) {
	whole := realHello("one.test")
	for _, size := range []int{1, 2, 5, 100, maxRecord} {
		sent := append(records(whole[recordHeader:], size), "more"...)
		o, early, all, err := open(iotest.OneByteReader(bytes.NewReader(sent)))
		if err != nil || o.Protocol != TLS || o.ServerName != "one.test" || early != "" || all != string(sent) {
			t.Errorf("records of %d bytes: got %v, %q, %v, and %d bytes early", size, o.Protocol, o.ServerName, err, len(early))
		}
	}
}

func TestAnAmbiguousHelloIsRefused(t *testing.T) {
	one, two := nameExtension("one.test"), nameExtension("two.test")
	good := records(helloWith(one), maxRecord)
	for name, sent := range map[string][]byte{
		"two extensions":           records(helloWith(one, two), maxRecord),
		"two names":                records(helloWith(nameExtension("one.test", "two.test")), maxRecord),
		"an empty name first":      records(helloWith(nameExtension(""), two), maxRecord),
		"two hellos in a record":   records(append(helloWith(one), helloWith(two)...), maxRecord),
		"an extension cut short":   records(helloWith(one, two[:5]), maxRecord),
		"an alert first":           append([]byte{alertRecord, 3, 1, 0, 2, 1, 90}, good...),
		"an alert of no version":   append([]byte{alertRecord, 0, 0, 0, 2, 1, 90}, good...),
		"an empty record first":    append([]byte{handshakeRecord, 3, 1, 0, 0}, good...),
		"a change of cipher first": append([]byte{changeCipherRecord, 3, 1, 0, 1, 1}, good...),
		"no end":                   records(append([]byte{clientHello, 0xff, 0xff, 0xff}, make([]byte, 1<<20)...), maxRecord),
	} {
		if o, early, _, err := open(bytes.NewReader(sent)); err != ErrMalformed || early != "" {
			t.Errorf("%s: got %v, %q, %v", name, o.Protocol, o.ServerName, err)
		}
	}
}

func TestNoRequestPassesForAnotherProtocol(t *testing.T) {
	for sent, want := range map[string]Protocol{
		"GET / HTTP/1.1\r\n": HTTP, "\r\n\n GET / HTTP/1.1\r\n": HTTP, "get\t/\thttp/1.1\n": HTTP, "GET /\xffH HHTTP/1.1\n": HTTP, "PRI * HTTP/2.0\r\n": HTTP,
		"GET /?\x01 HTTP/1.1\r\n": HTTP, "GET /#\x00 HTTP/1.1\r\n": HTTP, "\x1fGET\x1c/\x1cHTTP/1.1\r\n": HTTP, "Q\x00\x00\x00\x0c HTTP/": Other,
		"": Other, "hello": Other, "SSH-2.0-x\r\nHTTP/": Other, "\x00\x00\x00\x08HTTP/": Other, "\x16\x01\x00\x00\x07\x00": Other, strings.Repeat("a", 3*maxHead): Other,
	} {
		for _, from := range []io.Reader{strings.NewReader(sent), iotest.OneByteReader(strings.NewReader(sent))} {
			if o, early, all, err := open(from); err != nil || o.Protocol != want || all != sent || want == HTTP && strings.Contains(strings.ToUpper(early), "HTTP/") {
				t.Errorf("%.40q: got %v, %v, with %.40q early", sent, o.Protocol, err, early)
			}
		}
	}
	if _, early, _, err := open(strings.NewReader("GET /" + strings.Repeat("a", 2*maxHead) + " HTTP/1.1\r\n")); err != ErrMalformed || strings.Contains(early, "\n") {
		t.Errorf("a very long request line: got %v", err)
	}
}

// Whatever name Go's server would act on is the one that was checked.
func FuzzOpening(f *testing.F) {
	f.Add(realHello("one.test"))
	f.Add(records(helloWith(nameExtension("one.test")), 7))
	f.Add(records(helloWith(), 100))
	f.Add(append([]byte{handshakeRecord, 0, 0}, withLength(2, helloWith(nameExtension("one.test")))...))
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		o, _, all, err := open(iotest.HalfReader(bytes.NewReader(sent)))
		if err != nil {
			return
		} else if all != string(sent) {
			t.Errorf("the host got %q", all)
		}
		_ = tls.Server(&script{in: bytes.NewReader(sent)}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if o.Protocol != TLS || hello.ServerName != o.ServerName {
				t.Errorf("a server reads %q, and the broker %v, %q", hello.ServerName, o.Protocol, o.ServerName)
			}
			return nil, errors.ErrUnsupported
		}}).Handshake()
	})
}

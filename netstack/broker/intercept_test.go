package broker

import (
	"bufio"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/testnet"
	"github.com/redoubt-sandbox/redoubt/netstack/inspect"
	"github.com/redoubt-sandbox/redoubt/policy"
)

const placeholder, dummy = "redoubt-secret-KEY-placeholder", "dummy-5f2c9a71"

type authorities struct{ real, sandbox *testnet.Authority }

func newSecretSentry(t *testing.T) (*sentry, authorities) {
	f, a := secretFence()
	return newSentry(t, f), a
}

// secretFence has KEY for api.test and 127.0.0.1, and OTHER for other.test.
func secretFence() (*Fence, authorities) {
	a := authorities{testnet.NewAuthority(), testnet.NewAuthority()}
	identity := a.sandbox.Issue("api.test", "other.test", "127.0.0.1")
	f := &Fence{
		Rules: rulesOf("+api.test:127.0.0.1 +other.test:127.0.0.1"), Roots: a.real.PEM,
		Certificate: identity.Certificate[0], Key: inspect.Value(must(x509.MarshalPKCS8PrivateKey(identity.PrivateKey))),
		Secrets: []inspect.Secret{{Variable: "KEY", Placeholder: placeholder, Value: dummy}, {Variable: "OTHER", Placeholder: "other-placeholder", Value: "other-dummy"}},
	}
	for _, text := range []string{"KEY=api.test", "KEY=127.0.0.1", "OTHER=other.test"} {
		f.Rules.Secrets = append(f.Rules.Secrets, must(policy.ParseSecret(text)))
	}
	return f, a
}

func serveTLS(t *testing.T, identity tls.Certificate, handler http.HandlerFunc) (port uint16) {
	listener, at := listenTCP(t)
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0), TLSConfig: &tls.Config{Certificates: []tls.Certificate{identity}}}
	t.Cleanup(func() { _ = server.Close() })
	go server.ServeTLS(listener, "", "") //nolint:errcheck // It ends with the test.
	return at.Port()
}

// A client is a guest's, which would like HTTP/2. It sends the placeholder as X-Key.
type client struct{ http.Client }

func (s *sentry) client(a authorities, port uint16) *client {
	c := new(client)
	c.Transport = &http.Transport{
		ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: a.sandbox.Pool()},
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			if host, _, _ := net.SplitHostPort(address); host != "127.0.0.1" {
				return s.connect(s.standIn(host, port))
			}
			return s.connect(loopback(port))
		},
	}
	return c
}

func (c *client) do(method, url string, content io.Reader, fields ...string) (*http.Response, error) {
	r := must(http.NewRequest(method, url, content))
	for fields = append(fields, "X-Key", placeholder); len(fields) > 0; fields = fields[2:] {
		r.Header.Set(fields[0], fields[1])
	}
	return c.Do(r)
}

func (c *client) text(method, url string, content io.Reader, fields ...string) string {
	response, err := c.do(method, url, content, fields...)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close() //nolint:errcheck // It is only read.
	return string(must(io.ReadAll(response.Body)))
}

func TestEachSecretGoesToItsOwnHost(t *testing.T) {
	s, a := newSecretSentry(t)
	c := s.client(a, serveTLS(t, a.real.Issue("api.test", "other.test", "127.0.0.1"), func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, "https://other.test/", http.StatusFound)
			return
		}
		fmt.Fprint(w, r.Header.Get("X-Key") == dummy)
	}))
	for url, want := range map[string]string{"https://api.test/": "true", "https://127.0.0.1/": "true", "https://api.test/away": "false"} {
		if got := c.text("GET", url, nil); got != want {
			t.Errorf("%s: the server had the secret: %s", url, got)
		}
	}
	s.wantDenials("not-allowed KEY other.test")
}

func TestASecretNeedsAVerifiedHost(t *testing.T) {
	s, a := newSecretSentry(t)
	for name, identity := range map[string]tls.Certificate{
		"another name": a.real.Issue("other.test"), "an unknown authority": testnet.NewAuthority().Issue("api.test"), "the sandbox's own": a.sandbox.Issue("api.test"),
	} {
		c := s.client(a, serveTLS(t, identity, func(http.ResponseWriter, *http.Request) { t.Errorf("%s: the server got a request", name) }))
		if got := c.text("GET", "https://api.test/", nil); !strings.Contains(got, "bad certificate") {
			t.Errorf("%s: got %s", name, got)
		}
		s.wantDenials("unverified KEY api.test")
	}
}

func TestUploadsStreamsAndWebSocketsPass(t *testing.T) {
	s, a := newSecretSentry(t)
	next := make(chan struct{})
	c := s.client(a, serveTLS(t, a.real.Issue("api.test"), func(w http.ResponseWriter, r *http.Request) {
		switch key := r.Header.Get("X-Key"); {
		case key != dummy:
			t.Errorf("%s has the key %q", r.URL, key)
		case r.URL.Path == "/events":
			for range 3 {
				fmt.Fprintf(w, "data: %s\n\n", key)
				w.(http.Flusher).Flush()
				<-next
			}
		case r.URL.Path == "/socket":
			conn, buffered, _ := w.(http.Hijacker).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			line, _ := buffered.ReadString('\n')
			fmt.Fprintf(conn, "\x81%c%s%s", len(key+line), key, line)
		default:
			fmt.Fprintf(w, "%x", sha256.Sum256(must(io.ReadAll(r.Body))))
		}
	}))
	stars := strings.Repeat("*", len(dummy))

	upload := strings.Repeat(placeholder, 1<<18)
	for _, content := range []io.Reader{strings.NewReader(upload), bufio.NewReader(strings.NewReader(upload))} { // with a length, and in chunks
		if got := c.text("PUT", "https://api.test/", content, "Expect", "100-continue"); got != fmt.Sprintf("%x", sha256.Sum256([]byte(upload))) {
			t.Errorf("an upload: got %s", got)
		}
	}
	if got := c.text("HEAD", "https://api.test/", nil); got != "" {
		t.Errorf("HEAD: got %s", got)
	}

	events := must(c.do("GET", "https://api.test/events", nil)).Body
	want := "data: " + stars + "\n\n"
	for range 3 {
		if got := must(io.ReadAll(io.LimitReader(events, int64(len(want))))); string(got) != want {
			t.Errorf("an event: got %q", got)
		}
		next <- struct{}{}
	}
	must(io.ReadAll(events))

	socket := must(c.do("GET", "https://api.test/socket", nil, "Connection", "Upgrade", "Upgrade", "websocket")).Body.(io.ReadWriteCloser)
	fmt.Fprintln(socket, placeholder)
	if got, want := must(io.ReadAll(socket)), stars+placeholder+"\n"; len(got) < 2 || string(got[2:]) != want {
		t.Errorf("a WebSocket: got %q", got)
	}
	_ = socket.Close() // The server has gone.
	c.CloseIdleConnections()
	s.wantDenials()
	s.awaitIdle()
}

func TestEveryRequestOfAConnectionIsChecked(t *testing.T) {
	s, a := newSecretSentry(t)
	to := s.standIn("api.test", serveTLS(t, a.real.Issue("api.test"), func(w http.ResponseWriter, r *http.Request) {
		if fmt.Fprint(w, r.URL.Path, r.Header.Get("X-Key") == dummy); r.Host != "api.test" {
			t.Errorf("the server got a request for %s", r.Host)
		}
	}))
	conn := tls.Client(must(s.connect(to)), &tls.Config{ServerName: "api.test", RootCAs: a.sandbox.Pool()})
	const form, count = "GET /%d HTTP/1.1\r\nHost: %s\r\nX-Key: " + placeholder + "\r\n\r\n", 3 * 16 // more than may be awaited
	for i := range count {
		fmt.Fprintf(conn, form, i, "api.test")
	}
	responses := bufio.NewReader(conn)
	for i := range count {
		if got := must(io.ReadAll(must(http.ReadResponse(responses, nil)).Body)); string(got) != fmt.Sprintf("/%dtrue", i) {
			t.Errorf("response %d: got %q", i, got)
		}
	}
	fmt.Fprintf(conn, form, 0, "other.test")
	if response, err := http.ReadResponse(responses, nil); err == nil {
		t.Errorf("for another host: got %s", response.Status)
	}
	s.wantDenials("server-name other.test")
}

func TestNothingPassesOnceTheLogHasEnded(t *testing.T) {
	f, a := secretFence()
	s := startSentry(t, f, true)
	port := serveTLS(t, a.real.Issue("api.test"), func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("X-Key") == dummy) })
	c, to := s.client(a, port), s.standIn("api.test", port)
	before := c.text("GET", "https://api.test/", nil)
	if err := unix.Shutdown(s.audit, unix.SHUT_RD); err != nil {
		t.Fatal(err)
	}
	if after := c.text("GET", "https://api.test/", nil); before != "true" || after != "false" {
		t.Errorf("the server had the secret: %s, and then %s", before, after)
	}
	if _, err := s.connect(to); err != unix.ENETDOWN {
		t.Errorf("a connection: got %v", err)
	}
	if response := s.query(UDP, must(question("other.test", dnsmessage.TypeA).Pack())); response.RCode != dnsmessage.RCodeServerFailure {
		t.Errorf("a lookup: got %v", response.RCode)
	}
}

func TestAClientThatHasOnlyHTTP2IsTold(t *testing.T) {
	s, a := newSecretSentry(t)
	to := s.standIn("api.test", serveTLS(t, a.real.Issue("api.test"), nil))
	err := tls.Client(must(s.connect(to)), &tls.Config{ServerName: "api.test", RootCAs: a.sandbox.Pool(), NextProtos: []string{"h2"}}).Handshake()
	if err == nil || !strings.Contains(err.Error(), "no application protocol") {
		t.Errorf("got %v", err)
	}
}

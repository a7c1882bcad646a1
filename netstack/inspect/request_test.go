package inspect

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/policy"
)

const (
	placeholder = "redoubt-secret-KEY-placeholder"
	dummy       = `dummy/"5f2c+9a71?`
	fine        = "GET / HTTP/1.1\r\nHost: one.test\r\n\r\n"
	post        = "POST / HTTP/1.1\r\nHost: one.test\r\n"
	elsewhere   = "GET / HTTP/1.1\r\nHost: two.test\r\n\r\n"
	upgrade     = "GET / HTTP/1.1\r\nHost: one.test\r\nUpgrade: websocket\r\n\r\n"
)

func site() Site        { return Site{Name: "one.test"} }
func secrets() []Secret { return []Secret{{"KEY", placeholder, dummy}} }

func pass(sent string) (string, error) {
	var host strings.Builder
	err := site().PassRequests(&host, strings.NewReader(sent), secrets(), func(Secret) {})
	return host.String(), err
}

func TestRequestsForTheSitePassAsTheyAre(t *testing.T) {
	for _, sent := range []string{
		fine + fine,
		"GET http://ONE.test.:80/x HTTP/1.0\r\nz: 1\r\nhOsT: One.Test.:8080\r\nA: " + placeholder + "\r\n\r\n",
		post + fmt.Sprintf("Content-Length: %d\r\n\r\n", len(elsewhere)) + elsewhere + fine,
		post + "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n" + fine,
		upgrade + "\x81\x80mask" + elsewhere,
	} {
		if got, err := pass(sent); got != sent || err != nil {
			t.Errorf("%q became %q (%v)", sent, got, err)
		}
	}
}

func refusedRequests() []string {
	return []string{
		elsewhere, fine + elsewhere, upgrade + elsewhere,
		"GET / HTTP/1.0\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: one.test\r\nHost: two.test\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: one.test\r\nHost : two.test\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: one.test\r\n two.test\r\n\r\n",
		"GET / HTTP/1.1\r\nA: b\rHost: two.test\r\nHost: one.test\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: one.test:80@two.test\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: one.test\x00.two.test\r\n\r\n",
		"GET http://two.test/ HTTP/1.1\r\nHost: one.test\r\n\r\n",
		"GET http://one.test@two.test/ HTTP/1.1\r\nHost: one.test\r\n\r\n",
		"GET @two.test/ HTTP/1.1\r\nHost: one.test\r\n\r\n",
		"CONNECT two.test:443 HTTP/1.1\r\nHost: one.test\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: one.test\r\nUpgrade: h2c\r\n\r\nPRI * HTTP/2.0\r\n\r\nSM\r\n\r\ntwo.test",
		post + "Content-Length: 99\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + elsewhere,
		post + "Content-Length: 99\r\nContent-Length: 0\r\n\r\n" + elsewhere,
		post + "Content-Length: +99\r\n\r\n" + elsewhere,
		post + "Content-Length: 99\r\nTransfer_Encoding: chunked\r\n\r\n0\r\n\r\n" + elsewhere,
		post + "Transfer-Encoding: identity, chunked\r\n\r\n22\r\n" + elsewhere,
		post + "Transfer-Encoding: chun\u212aed\r\n\r\n22\r\n" + elsewhere,
		post + "Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n" + elsewhere,
		post + "Transfer-Encoding: chunked\r\n\r\n10000000000000022\r\n" + elsewhere,
		"POST / HTTP/1.0\r\nHost: one.test\r\nTransfer-Encoding: chunked\r\n\r\n22\r\n" + elsewhere,
	}
}

func TestNoRequestReachesAnotherSite(t *testing.T) {
	for _, sent := range append(refusedRequests(), post+"A: "+strings.Repeat("a", maxHead)+"\r\n\r\n", post+strings.Repeat("A:\r\n", maxFields)+"\r\n") {
		got, err := pass(sent)
		if _, wrong := err.(WrongHost); !wrong && err != ErrMalformed || strings.Contains(got, "two.test") || strings.Contains(got, "h2c") {
			t.Errorf("%.200q became %.200q (%v)", sent, got, err)
		}
	}
}

// fill returns what the host of the secret gets.
func fill(sent string) (string, error) {
	var host strings.Builder
	x := NewExchange(site(), secrets(), func(Secret) bool { return true })
	x.awaited, x.upgraded = make(chan *request, len(sent)), make(chan bool)
	close(x.upgraded) // No upgrade is accepted.
	err := x.Requests(&host, strings.NewReader(sent))
	return host.String(), err
}

func TestASecretGoesOnlyIntoHeaders(t *testing.T) {
	const form = "POST /?%[1]s HTTP/1.1\r\nHost: one.test\r\n%[1]s: a\r\nX-Key: <%[2]s>\r\nauthorization: basic %[3]s\r\nTransfer-Encoding: chunked\r\n%[4]s\r\n1e\r\n%[1]s\r\n0\r\n%[5]s\r\n"
	basic := func(password string) string { return base64.StdEncoding.EncodeToString([]byte("me:" + password)) }
	got, err := fill(fmt.Sprintf(form, placeholder, placeholder, basic(placeholder), "Accept-Encoding: br\r\n", "X-Key: "+placeholder+"\r\n"))
	if want := fmt.Sprintf(form, placeholder, dummy, basic(dummy), "Accept-Encoding: identity\r\n", ""); got != want || err != nil {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
	if got, _ := fill(post + "A: " + strings.Repeat(placeholder, 1000) + "\r\n\r\n"); strings.Count(got, dummy) != maxFills {
		t.Errorf("one request has the value %d times", strings.Count(got, dummy))
	}
	if text := fmt.Sprintf("%v %+v %#v %s %q", secrets(), secrets(), secrets(), secrets(), secrets()); strings.Contains(text, "5f2c") {
		t.Errorf("a secret prints as %s", text)
	}
}

// Go's server finds only requests for the site in what is let through, and the secret only in their headers.
func FuzzRequests(f *testing.F) {
	for _, seed := range append(refusedRequests(), fine, post+"A: "+placeholder+"\r\nTransfer-Encoding: chunked\r\n\r\n1e;a\r\n"+placeholder+"\r\n0\r\n\r\n"+fine) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		got, _ := fill(sent)
		for host := bufio.NewReader(strings.NewReader(got)); ; {
			r, err := http.ReadRequest(host)
			if err != nil {
				return
			}
			content, err := io.ReadAll(r.Body)
			bare, _, _ := strings.Cut(r.Host, ":")
			if name, _ := policy.ParseHostName(bare); name != site().Name || !strings.Contains(sent, dummy) && strings.Contains(r.RequestURI+string(content), dummy) {
				t.Fatalf("a server finds %s, %s and %q in %q", r.Host, r.RequestURI, content, got)
			} else if err != nil {
				return
			}
		}
	})
}

package inspect

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
)

const ok = "HTTP/1.1 200 OK\r\n"

func stars() string { return strings.Repeat("*", len(dummy)) }

// respond returns what the guest gets for one request.
func respond(r request, from io.Reader) (string, error) {
	var guest strings.Builder
	x := NewExchange(site(), secrets(), nil)
	x.awaited <- &r
	err := x.Responses(&guest, from)
	return guest.String(), err
}

func sized(fields, content string) string {
	return fmt.Sprintf("%s%sContent-Length: %d\r\n\r\n%s", ok, fields, len(content), content)
}

func inChunks(content string) (text string) {
	for _, c := range []byte(content) {
		text += "1\r\n" + string([]byte{c}) + "\r\n"
	}
	return ok + "Transfer-Encoding: chunked\r\n\r\n" + text + "0\r\nT: " + dummy + "\r\n\r\n"
}

func zipped(content string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, content)
	_ = w.Close() // It writes to memory.
	return packed.String()
}

func TestAnEchoedSecretIsMasked(t *testing.T) {
	echo := "<" + dummy + dummy + ">"
	for _, sent := range []string{
		sized("Location: /"+dummy+"\r\n", echo), inChunks(echo), "HTTP/1.0 401 " + dummy + "\n\n" + echo,
		sized("Content-Encoding: GZIP\r\n", zipped(echo)), ok + "Content-Encoding: gzip\r\n\r\n" + zipped(echo),
	} {
		for _, from := range []io.Reader{strings.NewReader(sent), iotest.OneByteReader(strings.NewReader(sent))} {
			got, err := respond(request{}, from)
			response, malformed := http.ReadResponse(bufio.NewReader(strings.NewReader(got)), nil)
			if err != nil || malformed != nil {
				t.Fatalf("%q became %q: %v, %v", sent, got, err, malformed)
			}
			if content, err := io.ReadAll(response.Body); string(content) != "<"+stars()+stars()+">" || err != nil || strings.Contains(got, dummy) {
				t.Errorf("%q became %q (%v)", sent, got, err)
			}
		}
	}
}

func TestCommonEncodingsOfASecretAreMasked(t *testing.T) {
	spellings := []string{url.QueryEscape(dummy), url.PathEscape(dummy), `dummy\/\"5f2c+9a71?`, `dummy/\"5f2c+9a71?`, `dummy/&#34;5f2c+9a71?`, fmt.Sprintf("%x", dummy)}
	spellings = append(spellings, fmt.Sprintf("%X", dummy), `dummy/%225f2c%2B9a71%3F`, `dummy/&quot;5f2c+9a71?`)
	for _, user := range []string{"a:", "ab:", "abc:"} {
		spellings = append(spellings, base64.StdEncoding.EncodeToString([]byte(user+dummy)), base64.URLEncoding.EncodeToString([]byte(user+dummy+"x")))
	}
	for _, spelling := range spellings {
		if got, err := respond(request{}, strings.NewReader(sized("", spelling))); err != nil || !strings.Contains(got, stars()) {
			t.Errorf("%s became %q (%v)", spelling, got, err)
		}
	}
}

func TestAResponseThatCannotBeMaskedIsWithheld(t *testing.T) {
	for _, sent := range []string{
		sized("Content-Encoding: br\r\n", "opaque"), sized("Content-Encoding: gzip\r\nContent-Encoding: gzip\r\n", "opaque"),
		ok + "Transfer-Encoding: gzip, chunked\r\n\r\nopaque", "HTTP/1.1 101 Go\r\nUpgrade: websocket\r\n\r\nopaque", "opaque\r\n\r\n",
	} {
		if got, _ := respond(request{}, strings.NewReader(sent)); !strings.HasPrefix(got, "HTTP/1.1 502") || strings.Contains(got, "opaque") {
			t.Errorf("%q became %q", sent, got)
		}
	}
}

func TestAResponseCutShortIsAnError(t *testing.T) {
	for _, sent := range []string{sized("", "abc"), inChunks("abc"), sized("Content-Encoding: gzip\r\n", zipped("abc"))} {
		if got, err := respond(request{}, strings.NewReader(sent[:len(sent)-2])); err == nil {
			t.Errorf("%q became %q", sent, got)
		}
	}
}

func TestWhatIsHeldBackDoesNotDependOnTheSecret(t *testing.T) {
	released := func(text string) int {
		var guest strings.Builder
		_, _ = io.WriteString(&masker{mask: newMask(secrets()), to: &guest}, text) // It writes to memory.
		return guest.Len()
	}
	padding := strings.Repeat(".", 100)
	if right, wrong := released(padding+"dummy"), released(padding+"xxxxx"); right != wrong {
		t.Errorf("after a right guess %d bytes are released, and after a wrong one %d", right, wrong)
	}
	if event := "data: dummy\n\n"; released(event) != len(event) {
		t.Error("a complete line is held back")
	}
}

const switching = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n"

func frame(first byte, payload string) string {
	return string(frameHeader(first, length(len(payload)))) + payload
}

// messages returns each complete message, after its opcode.
func messages(frames string) (all []string) {
	var partial string
	for from := bufio.NewReader(strings.NewReader(frames)); ; {
		first, size, err := readFrameHeader(from)
		payload, cut := io.ReadAll(newBody(from, size))
		if err != nil || cut != nil {
			return all
		}
		text := strings.TrimPrefix(fmt.Sprint(first&opcodeBits), "0") + string(payload)
		if first&controlFrame != 0 {
			all = append(all, text)
		} else if partial += text; first&finalFrame != 0 {
			all, partial = append(all, partial), ""
		}
	}
}

func TestWebSocketMessagesAreMasked(t *testing.T) {
	long := strings.Repeat("x", 70000)
	sent := frame(0x81, dummy) + frame(0x02, long+dummy[:4]) + frame(0x89, dummy) + frame(0x80, dummy[4:]) + frame(0x82, long) + frame(0x01, "") + frame(0x80, "")
	got, err := respond(request{webSocket: true}, strings.NewReader(switching+sent))
	want := []string{"1" + stars(), "9" + stars(), "2" + long + stars(), "2" + long, "1"}
	if all := messages(strings.TrimPrefix(got, switching)); err != nil || fmt.Sprint(all) != fmt.Sprint(want) {
		t.Errorf("got %.30q (%v)", all, err)
	}
	for _, unreadable := range []string{frame(0xc1, "deflated"), "\x81\x81maskx", frame(0x80, "stray")} {
		if got, err := respond(request{webSocket: true}, strings.NewReader(switching+unreadable)); got != switching || err != ErrMalformed {
			t.Errorf("%q became %q (%v)", unreadable, got, err)
		}
	}
}

// No client finds the secret in what it is given.
func FuzzResponses(f *testing.F) {
	for _, seed := range []string{
		sized("A: "+dummy+"\r\n", dummy), inChunks(dummy), sized("Content-Encoding: gzip\r\n", zipped(dummy)), "HTTP/1.1 100 " + dummy + "\r\n\r\n" + ok + "\r\n" + dummy,
		switching + frame(0x01, dummy[:3]) + frame(0x8a, dummy) + frame(0x80, dummy[3:]), switching + "\x8a" + dummy + "0",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		got, _ := respond(request{webSocket: true}, iotest.HalfReader(strings.NewReader(sent)))
		seen := got
		guest := bufio.NewReader(strings.NewReader(got))
		if response, err := http.ReadResponse(guest, nil); err == nil {
			content, _ := io.ReadAll(response.Body)
			frames, _ := io.ReadAll(guest)
			// A frame's length can spell a letter of the secret, but no client reads it as text.
			seen = strings.TrimSuffix(got, string(frames)) + "\n" + string(content) + "\n" + strings.Join(messages(string(frames)), "\n")
		}
		if strings.Contains(seen, dummy) {
			t.Errorf("the guest got %q", got)
		}
	})
}

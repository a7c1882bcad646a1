package inspect

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// An Exchange carries HTTP between a guest and a host that gets secrets, once the broker
// has ended TLS on both sides. Requests and Responses run at the same time.
type Exchange struct {
	site    Site
	secrets []Secret
	allowed func(Secret) bool
	mask    mask

	awaited  chan *request // those whose responses have not begun
	upgraded chan bool     // the answer to a request for a WebSocket
	over     chan struct{} // closed when there will be no more responses
}

// maxAwaited bounds the requests that a guest sends ahead.
const maxAwaited = 16

// NewExchange asks allowed about each secret whose placeholder is in a request's headers.
// It masks them all in responses.
func NewExchange(site Site, secrets []Secret, allowed func(Secret) bool) *Exchange {
	return &Exchange{
		site: site, secrets: secrets, allowed: allowed, mask: newMask(secrets),
		awaited: make(chan *request, maxAwaited), upgraded: make(chan bool, 1), over: make(chan struct{}),
	}
}

// Requests returns nil once the guest has ended, or the host will answer no more.
func (x *Exchange) Requests(host io.Writer, from io.Reader) error {
	for guest := bufio.NewReader(from); ; {
		r, err := x.site.readRequest(guest)
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		select {
		case x.awaited <- &request{method: r.method, isOld: r.isOld, webSocket: r.webSocket}:
		case <-x.over:
			return nil
		}
		r.fields.fill(x.secrets, x.allowed)
		// What is compressed cannot be masked.
		r.fields.remove("TE", "Sec-WebSocket-Extensions")
		r.fields.set("Accept-Encoding", "identity")
		if err := r.send(host, guest); err != nil {
			return err
		} else if !r.webSocket {
			continue
		}
		select {
		case upgraded := <-x.upgraded:
			if upgraded {
				_, err := guest.WriteTo(host)
				return err
			}
		case <-x.over:
			return nil
		}
	}
}

// Responses returns nil once the host has ended in order.
func (x *Exchange) Responses(guest io.Writer, from io.Reader) error {
	defer close(x.over)
	for host := bufio.NewReader(from); ; {
		if _, err := host.Peek(1); err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		select {
		case r := <-x.awaited:
			if more, err := x.respond(guest, host, r); err != nil || !more {
				return err
			}
		default:
			return nil // It speaks unasked, as servers do when they tire of an idle connection.
		}
	}
}

// respond passes on all the responses to one request, and reports whether others can follow.
func (x *Exchange) respond(guest io.Writer, host *bufio.Reader, r *request) (more bool, err error) {
	for {
		h, status, err := readResponse(host)
		if errors.Is(err, ErrMalformed) {
			return false, x.refuse(guest, "is not well-formed HTTP/1")
		} else if err != nil {
			return false, unexpected(err)
		}
		switched, interim := status == "101", status[0] == '1'
		if switched && (!r.webSocket || h.fields.get("Upgrade") != "websocket") {
			return false, x.refuse(guest, "switches to another protocol than WebSocket")
		} else if r.webSocket && (switched || !interim) {
			x.upgraded <- switched
		}
		if !interim && r.method != "HEAD" && status != "204" && status != "304" {
			return x.passContent(guest, host, h, r)
		}
		if _, err := guest.Write(x.mask.apply(h.bytes())); err != nil {
			return false, err
		} else if switched {
			return false, passFrames(guest, host, x.mask)
		} else if !interim {
			return true, nil
		}
	}
}

func readResponse(host *bufio.Reader) (h head, status string, err error) {
	if h, err = readHead(host); err != nil {
		return h, "", err
	}
	version, rest, _ := strings.Cut(h.line, " ")
	status, _, _ = strings.Cut(rest, " ")
	if !strings.HasPrefix(version, "HTTP/1.") || len(status) != 3 || strings.Trim(status, "0123456789") != "" {
		return h, "", ErrMalformed
	}
	return h, status, nil
}

// passContent passes on a response that has a body.
func (x *Exchange) passContent(guest io.Writer, host *bufio.Reader, h head, r *request) (more bool, err error) {
	received, err := h.fields.bodyLength()
	if err != nil {
		return false, x.refuse(guest, "has no clear length")
	}
	body, sent := newBody(host, received), received
	var content io.Reader = body
	switch coding := h.fields.get("Content-Encoding"); {
	case coding == "" || coding == "identity" || received == 0:
	case coding == "gzip" || coding == "x-gzip": // although it was not asked for
		if content, err = gzip.NewReader(body); err != nil {
			return false, x.refuse(guest, "is not the gzip that it claims to be")
		}
		h.fields.remove("Content-Encoding", "Content-Length", "Transfer-Encoding")
		if sent = unstated; !r.isOld && received != unstated && strings.HasPrefix(h.line, "HTTP/1.1") {
			sent = chunked
			h.fields.set("Transfer-Encoding", "chunked")
		} else {
			h.fields.set("Connection", "close")
		}
	default:
		return false, x.refuse(guest, "is compressed in a way that was not asked for")
	}
	if _, err := guest.Write(x.mask.apply(h.bytes())); err != nil {
		return false, err
	} else if sent != chunked {
		return sent != unstated, x.mask.copy(guest, content)
	}
	if err = x.mask.copy(chunker{guest}, content); err == nil {
		_, err = guest.Write(x.mask.apply(lastChunk(body.trailers)))
	}
	return true, err
}

// refuse answers in place of a response that cannot be masked.
func (x *Exchange) refuse(guest io.Writer, why string) error {
	text := fmt.Sprintf("redoubt: the response of %s %s, so it cannot be checked for secrets\n", x.site, why)
	h := head{"HTTP/1.1 502 Bad Gateway", fields{{"Content-Type", "text/plain"}, {"Content-Length", fmt.Sprint(len(text))}, {"Connection", "close"}}}
	_, err := guest.Write(slices.Concat(h.bytes(), []byte(text)))
	return err
}

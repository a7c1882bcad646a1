package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync/atomic"
	"syscall"
	"time"
)

const maxRedirects = 10

var (
	errPlain    = errors.New("plain HTTP is allowed only for a registry on loopback, and only to loopback")
	errBrokeOff = errors.New("the answer broke off")
)

// A transport keeps to TLS wherever a registry sends it, and gives up on a peer that falls silent.
type transport struct {
	secure   *http.Transport
	plain    *http.Transport // nil unless the registry is on loopback
	patience time.Duration

	answered atomic.Bool // by any server
}

func newTransport(registry string) *transport {
	t := &transport{patience: time.Minute}
	t.secure = &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true}
	// A name such as a.localhost might be looked up like any other.
	onlyLoopback := func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
			return errPlain
		}
		return nil
	}
	if isLoopback(registry) {
		t.plain = &http.Transport{DialContext: (&net.Dialer{Control: onlyLoopback}).DialContext, DisableCompression: true}
	}
	return t
}

func (t *transport) CloseIdleConnections() {
	if t.secure.CloseIdleConnections(); t.plain != nil {
		t.plain.CloseIdleConnections()
	}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	next := t.secure
	if request.URL.Scheme != "https" {
		if next = t.plain; next == nil || !isLoopback(request.URL.Host) {
			return nil, errPlain
		}
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	watchdog := time.AfterFunc(t.patience, func() { cancel(fmt.Errorf("it has sent nothing for %v", t.patience)) })
	response, err := next.RoundTrip(request.WithContext(ctx))
	if watchdog.Stop(); err != nil {
		defer cancel(nil)
		if err = causeOf(ctx, err); t.answered.Load() && hungUp(err) {
			err = fmt.Errorf("%w: %w", errBrokeOff, err)
		}
		return nil, err
	}
	t.answered.Store(true)
	response.Body = watchedBody{response.Body, ctx, cancel, watchdog, t.patience}
	return response, nil
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
}

// persist repeats a request whose answer broke off.
func persist(request func() error) (err error) {
	for range attempts {
		if err = request(); !errors.Is(err, errBrokeOff) {
			break
		}
	}
	return err
}

func causeOf(ctx context.Context, err error) error {
	if err != nil && err != io.EOF && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

type watchedBody struct {
	io.ReadCloser
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	patience time.Duration
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(b.patience)
	defer b.watchdog.Stop()
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF && b.ctx.Err() == nil {
		return n, fmt.Errorf("%w: %w", errBrokeOff, err)
	}
	return n, causeOf(b.ctx, err)
}

func (b watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

func sameOrigin(a, b *http.Request) bool {
	port := func(u *url.URL) string {
		if u.Scheme == "https" {
			return cmp.Or(u.Port(), "443")
		}
		return cmp.Or(u.Port(), "80")
	}
	return a.URL.Scheme == b.URL.Scheme && a.URL.Hostname() == b.URL.Hostname() && port(a.URL) == port(b.URL)
}

// checkRedirect keeps credentials from any other server. The standard client would
// give them to other ports, and to subdomains.
func checkRedirect(next *http.Request, via []*http.Request) error {
	switch {
	case len(via) >= maxRedirects:
		return errors.New("it redirects too often")
	case sameOrigin(next, via[0]):
	case next.Method != http.MethodGet:
		return errors.New("it redirects a login to another server")
	default:
		next.Header.Del("Authorization")
		next.Header.Del("Referer")
	}
	return nil
}

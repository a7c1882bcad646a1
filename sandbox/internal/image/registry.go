package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// patience is how long a registry may stay silent.
const patience = time.Minute

// A registry is the source of a remote reference.
type registry struct {
	ref       name.Reference
	puller    *remote.Puller
	transport *carefulTransport
}

func newRegistry(ref name.Reference) (_ *registry, err error) {
	r := &registry{ref: ref, transport: newCarefulTransport()}
	r.puller, err = remote.NewPuller(remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithTransport(r.transport), remote.WithUserAgent("redoubt"))
	return r, err
}

func (r *registry) close() {
	r.transport.secure.CloseIdleConnections()
	r.transport.plain.CloseIdleConnections()
}

func (r *registry) recipe(ctx context.Context) (*recipe, error) {
	// The library checks what is asked for by digest.
	top, err := r.puller.Get(ctx, r.ref)
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch host := r.ref.Context().RegistryStr(); refusal.StatusCode {
		case http.StatusNotFound:
			err = fmt.Errorf("%w in the registry at %s", ErrNotFound, host)
		case http.StatusUnauthorized, http.StatusForbidden:
			err = fmt.Errorf("the registry refuses it; check the name, and log in with `docker login %s`: %w", host, err)
		}
	}
	if err != nil {
		return nil, err
	}
	found, err := (&search{from: r}).document(ctx, top.Manifest)
	if err == nil {
		found.digest = top.Digest
	}
	return found, err
}

func (r *registry) manifest(ctx context.Context, digest v1.Hash) ([]byte, error) {
	d, err := r.puller.Get(ctx, r.ref.Context().Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return d.Manifest, nil
}

func (r *registry) config(ctx context.Context, digest v1.Hash) ([]byte, error) {
	return readDocument(r.blob(ctx, digest))
}

// blob returns a stream that ends with an error unless it has the digest.
func (r *registry) blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	l, err := r.puller.Layer(ctx, r.ref.Context().Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	return l.Compressed()
}

// A carefulTransport speaks plain HTTP only to this machine, whatever a redirect or the
// library asks for, and gives up on a peer that falls silent.
type carefulTransport struct{ secure, plain *http.Transport }

var errPlain = errors.New("plain HTTP is allowed only on loopback")

func newCarefulTransport() *carefulTransport {
	onlyLoopback := func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !to.Addr().IsLoopback() {
			return errPlain
		}
		return nil
	}
	return &carefulTransport{
		secure: &http.Transport{DialContext: (&net.Dialer{}).DialContext, Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true},
		plain:  &http.Transport{DialContext: (&net.Dialer{Control: onlyLoopback}).DialContext},
	}
}

func (t *carefulTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	next := t.secure
	if request.URL.Scheme != "https" {
		if next = t.plain; !isLoopback(request.URL.Hostname()) {
			return nil, errPlain
		}
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	watchdog := time.AfterFunc(patience, func() { cancel(fmt.Errorf("%s has sent nothing for %v", request.URL.Host, patience)) })
	response, err := next.RoundTrip(request.WithContext(ctx))
	if watchdog.Stop(); err != nil {
		cancel(nil)
		return nil, err
	}
	response.Body = watchedBody{response.Body, watchdog, cancel}
	return response, nil
}

type watchedBody struct {
	io.ReadCloser
	watchdog *time.Timer
	cancel   context.CancelCauseFunc
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(patience)
	defer b.watchdog.Stop()
	return b.ReadCloser.Read(p)
}

func (b watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

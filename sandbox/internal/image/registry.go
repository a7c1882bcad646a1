package image

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	attempts   = 3 // at a request that fails for a passing reason
	firstPause = 200 * time.Millisecond

	manifestTypes = types.OCIImageIndex + "," + types.OCIManifestSchema1 + "," + types.DockerManifestList + "," + types.DockerManifestSchema2
)

// A registry is the source of a remote reference.
//
// It does not use go-containerregistry's client, whose imports compile regular expressions as
// every process starts. By GODEBUG=inittrace=1 and smaps_rollup, they cost each process half a
// millisecond and each sandbox half a MiB, whether or not it has an image.
type registry struct {
	name      remoteName
	transport *transport
	client    http.Client
	scheme    string // settled by the first answer

	mu            sync.Mutex
	authorization string
	noAccount     error // why the last login had no credentials to offer
}

func newRegistry(name remoteName) *registry {
	t := newTransport(name.host)
	return &registry{name: name, scheme: "https", transport: t, client: http.Client{Transport: t, CheckRedirect: checkRedirect}}
}

func (r *registry) close() { r.client.CloseIdleConnections() }

func (r *registry) recipe(ctx context.Context) (*recipe, error) {
	text, digest, err := r.top(ctx)
	// A registry that has answered over TLS may have been given credentials, and stays on it.
	if isLoopback(r.name.host) && !r.transport.answered.Load() && isNotTLS(err) {
		r.scheme = "http"
		text, digest, err = r.top(ctx)
	}
	if err != nil {
		return nil, r.explain(err)
	}
	found, err := (&search{from: r}).document(ctx, text)
	if err == nil {
		found.digest = digest
	}
	return found, err
}

// isNotTLS reports whether a server answered a TLS hello with something else.
func isNotTLS(err error) bool {
	_, garbled := errors.AsType[tls.RecordHeaderError](err)
	return garbled || errors.Is(err, http.ErrSchemeMismatch) || hungUp(err)
}

// explain adds the remedy to a failure of top, beside which nothing else runs.
func (r *registry) explain(err error) error {
	refused, _ := errors.AsType[refusal](err)
	denied := refused.status == http.StatusUnauthorized || refused.status == http.StatusForbidden
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case r.noAccount != nil && (denied || refused.status == http.StatusNotFound):
		return fmt.Errorf("%w; %w", err, r.noAccount)
	case denied:
		return fmt.Errorf("%w; check the name, and log in with `docker login %s`", err, r.name.host)
	case refused.status == http.StatusNotFound:
		return fmt.Errorf("%w in the registry at %s", ErrNotFound, r.name.host)
	case untrusted:
		return fmt.Errorf("%w; to trust it, name the authority's certificate in SSL_CERT_FILE", err)
	case errors.Is(err, http.ErrSchemeMismatch):
		return fmt.Errorf("%w; only a registry on loopback may do without TLS", err)
	}
	return err
}

// top returns the manifest or the index that the name stands for.
func (r *registry) top(ctx context.Context) (text []byte, digest v1.Hash, err error) {
	if r.name.tag == "" {
		text, err = checked(ctx, r.manifest, r.name.digest)
		return text, r.name.digest, err
	}
	text, err = r.document(ctx, "manifests/"+r.name.tag, manifestTypes)
	return text, digestOf(text), err
}

func (r *registry) manifest(ctx context.Context, digest v1.Hash) ([]byte, error) {
	return r.document(ctx, "manifests/"+digest.String(), manifestTypes)
}

func (r *registry) config(ctx context.Context, digest v1.Hash) ([]byte, error) {
	return r.document(ctx, "blobs/"+digest.String(), "*/*")
}

func (r *registry) document(ctx context.Context, resource string, accept types.MediaType) (text []byte, err error) {
	err = persist(func() (err error) {
		text, err = readDocument(r.get(ctx, resource, accept))
		return err
	})
	return text, err
}

func (r *registry) blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error) {
	return r.get(ctx, "blobs/"+digest.String(), "*/*")
}

// get logs in when it is asked to, which it is again once a token has expired.
func (r *registry) get(ctx context.Context, resource string, accept types.MediaType) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("%s://%s/v2/%s/%s", r.scheme, r.name.server(), r.name.repository, resource), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", string(accept))
	for loggedIn := false; ; loggedIn = true {
		r.mu.Lock()
		if r.authorization != "" {
			request.Header.Set("Authorization", r.authorization)
		}
		r.mu.Unlock()
		body, err := r.send(request)
		refused, _ := errors.AsType[refusal](err)
		if loggedIn || len(refused.challenges) == 0 {
			return body, err
		}
		authorization, failed := r.logIn(ctx, refused.challenges)
		if failed != nil || authorization == "" {
			return nil, cmp.Or(failed, err)
		}
		r.mu.Lock()
		r.authorization = authorization
		r.mu.Unlock()
	}
}

// send returns the body of a success. It asks a busy server again.
func (r *registry) send(request *http.Request) (_ io.ReadCloser, err error) {
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, 4*pause {
		try := request.Clone(request.Context())
		try.Header.Set("User-Agent", "redoubt")
		if try.GetBody != nil {
			try.Body, _ = try.GetBody() // It is a string.
		}
		response, err := r.client.Do(try)
		if failed, ok := errors.AsType[*url.Error](err); ok {
			// The address to which a blob is redirected is itself a credential.
			at, _ := url.Parse(failed.URL)
			return nil, fmt.Errorf("%s: %w", cmp.Or(at, try.URL).Host, failed.Err)
		} else if err != nil {
			return nil, err
		} else if response.StatusCode == http.StatusOK {
			return response.Body, nil
		}
		refused := refusalOf(response)
		if !sameOrigin(response.Request, try) {
			refused.challenges = nil
		}
		if attempt == attempts || refused.status < http.StatusInternalServerError && refused.status != http.StatusTooManyRequests {
			return nil, refused
		}
		select {
		case <-try.Context().Done():
			return nil, context.Cause(try.Context())
		case <-time.After(pause):
		}
	}
}

// A refusal is any answer but a success.
type refusal struct {
	host, message string
	status        int
	challenges    []challenge
}

func (e refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s answers %d %s: %.300s", e.host, e.status, http.StatusText(e.status), e.message), ": ")
}

func refusalOf(response *http.Response) refusal {
	e := refusal{host: response.Request.URL.Host, status: response.StatusCode}
	var body struct{ Errors []struct{ Message string } }
	if text, _ := readDocument(response.Body, nil); json.Unmarshal(text, &body) == nil && len(body.Errors) != 0 {
		e.message = body.Errors[0].Message
	}
	if e.status == http.StatusUnauthorized {
		e.challenges = parseChallenges(strings.Join(response.Header.Values("WWW-Authenticate"), ","))
	}
	return e
}

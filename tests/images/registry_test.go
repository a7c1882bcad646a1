package images

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	. "github.com/redoubt-sandbox/redoubt/sandbox/images/imagetest"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

const (
	account, password = "ann", "correct horse"
	passwordHash      = "$2b$04$abcdefghijklmnopqrstuujydOTSfIH/d5oUHpsygqV5X9xJLQc6e"
)

// A registry is Debian's docker-registry, on loopback.
type registry struct {
	host, storage string
	stop          func()
}

func startRegistry(t testing.TB, private bool) *registry {
	dir := t.TempDir()
	r := &registry{storage: dir + "/storage"}
	config := fmt.Sprintf("version: 0.1\nlog: {accesslog: {disabled: true}}\nstorage: {filesystem: {rootdirectory: %s}}\nhttp: {addr: '127.0.0.1:0'}\n", r.storage)
	if private {
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %s/htpasswd}}\n", dir)
	}
	Files{"config.yml": []byte(config), "htpasswd": []byte(account + ":" + passwordHash + "\n")}.Write(t, dir)
	cmd := exec.Command(harness.Tool(t, "docker-registry"), "serve", dir+"/config.yml")
	cmd.Env, cmd.SysProcAttr = []string{"OTEL_TRACES_EXPORTER=none"}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	log, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	r.stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(r.stop)
	var said []string
	for lines := bufio.NewScanner(log); lines.Scan(); said = append(said, lines.Text()) {
		if match := regexp.MustCompile(`listening on ([0-9.:]+)`).FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			r.host = match[1]
			return r
		}
	}
	t.Fatalf("the registry did not start:\n%s", strings.Join(said, "\n"))
	return nil
}

type rawManifest struct{ Built }

func (m rawManifest) RawManifest() ([]byte, error)        { return m.Manifest, nil }
func (m rawManifest) MediaType() (types.MediaType, error) { return m.Descriptor.MediaType, nil }

// push takes NAME:TAG or NAME@DIGEST, and returns the whole reference.
func (r *registry) push(t testing.TB, as string, b Built) string {
	t.Helper()
	ref, err := name.ParseReference(r.host + "/" + as)
	must(t, err)
	login := remote.WithAuth(&authn.Basic{Username: account, Password: password})
	for _, m := range b.Members {
		r.push(t, ref.Context().RepositoryStr()+"@"+m.Digest.String(), m)
	}
	for _, blob := range append([][]byte{b.Config}, b.Layers...) {
		if blob != nil {
			must(t, remote.WriteLayer(ref.Context(), static.NewLayer(blob, types.OCILayer), login))
		}
	}
	must(t, remote.Put(ref, rawManifest{b}, login))
	return ref.String()
}

// overwrite changes what the registry serves for a blob.
func (r *registry) overwrite(t *testing.T, blob, with []byte) {
	hex := Digest(blob).Hex
	must(t, os.WriteFile(filepath.Join(r.storage, "docker/registry/v2/blobs/sha256", hex[:2], hex, "data"), with, 0o644))
}

// front is another server for the registry, on which handle has the first word. It passes
// a request on by returning false.
func (r *registry) front(t *testing.T, handle func(http.ResponseWriter, *http.Request) bool) *httptest.Server {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.host})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if !handle(w, request) {
			proxy.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

// behind starts a front without TLS, and returns its host.
func (r *registry) behind(t *testing.T, handle func(http.ResponseWriter, *http.Request) bool) string {
	server := r.front(t, handle)
	server.Start()
	return server.Listener.Addr().String()
}

func asksFor(request *http.Request, blob []byte) bool {
	return strings.HasSuffix(request.URL.Path, "/blobs/"+Digest(blob).String())
}

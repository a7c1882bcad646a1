package network

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/testnet"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

const dummySecret = "dummy-5f2c9a71/not+real"

// A world is a lab whose router plays the Internet, with a name server and an authority.
type world struct {
	*lab
	user      harness.User
	platform  string
	names     *testnet.NameServer
	authority *testnet.Authority

	// runtime is where redoubt runs. It starts as near.
	runtime namespace

	// folder is where the guest starts. settings has files that it does not see.
	folder, settings string
}

func newWorld(t *testing.T, user harness.User, platform string) *world {
	w := &world{
		lab: newLab(t), user: user, platform: platform, names: new(testnet.NameServer), authority: testnet.NewAuthority(),
		folder: user.Folder(t), settings: user.Folder(t),
	}
	w.runtime = w.near
	w.write(w.settings+"/resolv.conf", "search corp.test\nnameserver "+router4+"\n")
	w.write(w.settings+"/roots.pem", string(w.authority.PEM))
	w.router.do(func() error {
		socket, err := net.ListenPacket("udp", router4+":53")
		if err == nil {
			t.Cleanup(func() { _ = socket.Close() })
			go w.names.ServeUDP(socket)
		}
		return err
	})
	return w
}

// eachWorld spreads the users over the platforms, which have no part in these rules.
func eachWorld(t *testing.T, test func(t *testing.T, w *world)) {
	t.Parallel()
	for i, user := range []harness.User{{}, {UID: 4321, GID: 4321}} {
		t.Run([]string{"root", "user"}[i], func(t *testing.T) {
			t.Parallel()
			test(t, newWorld(t, user, harness.Platforms[i]))
		})
	}
}

func (w *world) write(path, text string) {
	w.t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		w.t.Fatal(err)
	}
}

// serve answers HTTP, or with names HTTPS and HTTP/2, at an address of a namespace.
func (w *world) serve(n namespace, address string, handler http.Handler, names ...string) {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	w.t.Cleanup(func() { _ = server.Close() })
	n.do(func() error {
		// Package net would ask, once for the process, whichever namespace came first about IPv6.
		listener, err := net.Listen(map[bool]string{false: "tcp4", true: "tcp6"}[address[0] == '['], address)
		if err == nil && names != nil {
			server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{w.authority.Issue(names...)}}
			go server.ServeTLS(listener, "", "") //nolint:errcheck // It ends with the test.
		} else if err == nil {
			go server.Serve(listener) //nolint:errcheck // Likewise.
		}
		return err
	})
}

// command runs redoubt with the dummy secret in TOKEN.
func (w *world) command(args ...string) *exec.Cmd {
	cmd := exec.Command(harness.Redoubt(w.t), append([]string{"--platform", w.platform, "--root", w.settings + "/state"}, args...)...)
	cmd.SysProcAttr, cmd.Dir = w.user.Attributes(), w.folder
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + w.settings, "TOKEN=" + dummySecret, "SSL_CERT_FILE=" + w.settings + "/roots.pem"}
	return cmd
}

// begin starts a command where /etc/resolv.conf names the world's server.
func (w *world) begin(cmd *exec.Cmd) {
	w.t.Helper()
	w.runtime.do(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return err
		} else if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return err
		} else if err := unix.Mount(w.settings+"/resolv.conf", "/etc/resolv.conf", "", unix.MS_BIND, ""); err != nil {
			return err
		}
		return cmd.Start()
	})
}

// output returns what a command printed, however it ended.
func (w *world) output(cmd *exec.Cmd) (stdout, stderr string) {
	w.t.Helper()
	var out, errors bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errors
	w.begin(cmd)
	defer time.AfterFunc(3*time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait() // The caller judges by the output.
	if strings.Contains(out.String()+errors.String(), dummySecret) {
		w.t.Errorf("the secret is in the output:\n%s%s", &out, &errors)
	}
	return out.String(), errors.String()
}

// expect runs a shell script under `do`, and returns its standard error.
func (w *world) expect(flags, script, want string) (stderr string) {
	w.t.Helper()
	harness.SystemTool(w.t, "curl")
	got, stderr := w.output(w.command(append(strings.Fields("do "+flags), "--", "sh", "-c", script)...))
	if got != want {
		w.t.Errorf("do %s: %s\ngot:\n%s\nwant:\n%s\nstandard error:\n%s", flags, script, got, want, stderr)
	}
	return stderr
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("there is no %q in:\n%s", part, text)
		}
	}
}

// tellHost answers with the host that was asked for.
func tellHost(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host+"\n") }

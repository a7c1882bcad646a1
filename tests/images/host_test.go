package images

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	. "github.com/redoubt-sandbox/redoubt/sandbox/images/imagetest"
)

// owns checks a host file's contents, and that it is the person's.
func (p *person) owns(path, want string) {
	p.t.Helper()
	var st syscall.Stat_t
	text, err := os.ReadFile(path)
	if err != nil || syscall.Stat(path, &st) != nil || string(text) != want || int(st.Uid) != p.UID || int(st.Gid) != p.GID {
		p.t.Errorf("%s has %q and belongs to %d:%d (%v), want %q and %d:%d", path, text, st.Uid, st.Gid, err, want, p.UID, p.GID)
	}
}

func TestAnyUserOfAnImageWorksInTheCallersFolders(t *testing.T) {
	eachPerson(t, func(t *testing.T, p *person) {
		// The way to the project is shut to the image's user, as /root would be.
		ref := p.save(shellImage(t, v1.Config{User: "app"}, Dir(filepath.Dir(p.home), 0o700)))
		out, data := p.folder("out"), p.folder("data")
		p.write(p.dir+"/old", "host\n")
		p.write(p.dir+"/.env", "secret\n")
		p.write(p.dir+"/private", "secret\n")
		p.write(data+"/input", "input\n")

		said := p.prints(p.dir+"\nold\n1234:2345\nhost\nlost\n", sh(ref, `pwd; ls -A; stat -c %u:%g old; echo lost >>$PWD/old; cat old`, "--hide", "private")...)
		contains(t, said, "thrown away")
		p.owns(p.dir+"/old", "host\n")

		p.prints("1234:2345\n", sh(ref, fmt.Sprintf(`cd %s; mkdir d; cp -p %s/input d/copy; stat -c %%u:%%g d/copy; ! touch %[2]s/input`, out, data),
			"--write", out, "--read", data)...)
		p.owns(out+"/d/copy", "input\n")

		// Each user in turn finds the workspace its own.
		p.prints("", sh(ref, "echo app >>old; mkdir -m 700 d; echo app >d/new", "--workspace", "w")...)
		p.prints("99:98\n", sh(ref, "stat -c %u:%g d/new; echo 99 >>d/new", "--workspace", "w", "--user", "99:98")...)
		p.prints("0:0\n", sh(ref, "stat -c %u:%g d/new; echo root >d/second", "--workspace", "w", "--user", "root")...)
		p.prints("", "do", "--workspace", "w", "--", "sh", "-ec", "echo plain | tee -a old d/new >>d/second")
		p.owns(p.dir+"/old", "host\n")
		if r := p.try("apply", "w"); r.status != 0 {
			t.Fatalf("apply: %+v", r)
		}
		p.owns(p.dir+"/old", "host\napp\nplain\n")
		p.owns(p.dir+"/d/new", "app\n99\nplain\n")
		p.owns(p.dir+"/d/second", "root\nplain\n")
	})
}

func TestHostFoldersMeetTheImages(t *testing.T) {
	p := me(t)
	moved, filled, file, toRoot, toProc := p.folder("moved"), p.folder("filled"), p.folder("file"), p.folder("to-root"), p.folder("to-proc")
	p.write(moved+"/of-host", "")
	p.write(filled+"/of-host", "")
	ref := p.save(shellImage(t, v1.Config{},
		Symlink(moved, "/var/moved"), File(filled+"/of-image", 0o644, ""), File(file, 0o644, ""), Symlink(toRoot, "/"), Symlink(toProc, "/proc/1")))
	for _, c := range []struct{ dir, script, want, notice string }{
		{moved, "ls; ls /var/moved", "of-host\nof-host\n", ""},
		{filled, "ls", "of-host\n", "covers the image's own files"},
		{file, "pwd", "/\n", "the image has a file there"},
		{toRoot, "pwd", "/\n", "leads to /"},
		{toProc, "pwd", "/\n", "leads to /proc/1"},
		{p.home, "ls", "file\nfilled\nmoved\nto-proc\nto-root\n", "it is a home folder"},
		{"/", "ls usr", "bin\n", ""},
		{"/usr", "ls", "bin\n", "would cover the image's own system"},
		{"/usr/bin", "ls", "busybox\nsh\n", "would cover the image's own system"},
		{"/etc", "wc -l <passwd", "2\n", "would cover the image's own system"},
	} {
		p.dir = c.dir
		contains(t, p.prints(c.want, sh(ref, c.script)...), c.notice)
	}
	p.fails("--workspace cannot cover /etc", sh(ref, "true", "--workspace", "w")...)
	p.dir = moved
	p.prints("of-host\n", sh(ref, "ls "+filled, "--read", filled)...)
	p.fails("the image has a file there", sh(ref, "true", "--read", file)...)
	p.fails("leads to /", sh(ref, "true", "--write", toRoot)...)
	p.fails("cannot be shared with an image", sh(ref, "true", "--read", "/")...)
}

func TestNoGuestReachesTheCache(t *testing.T) {
	eachPerson(t, func(t *testing.T, p *person) {
		// It is out of reach before it is first made.
		caches := p.folder(".cache")
		p.fails("Permission denied", "do", "--write", caches, "--", "mkdir", caches+"/redoubt")
		ref := p.save(shellImage(t, v1.Config{}))
		p.prints("", sh(ref, "ls -A "+caches, "--write", caches)...)
		p.fails("no guest may reach", sh(ref, "true", "--read", p.cache())...)
		p.fails("busy", sh(ref, "mv "+caches+" "+caches+"-old", "--write", p.home)...)

		p.env = []string{"XDG_CACHE_HOME=" + p.dir}
		p.prints("", sh(ref, "ls -A")...)
		if _, err := os.Stat(p.dir + "/redoubt/images/cache.json"); err != nil {
			t.Error(err)
		}
	})
}

func TestAnImageGetsHostsAndSecrets(t *testing.T) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "served") })
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secure.Close()
	_, port, _ := strings.Cut(plain.Listener.Addr().String(), ":")
	eachPerson(t, func(t *testing.T, p *person) {
		ref := p.save(shellImage(t, v1.Config{User: "app", Env: []string{"SSL_CERT_FILE=/of-image"}},
			Symlink("etc/resolv.conf", "/run/absent"), Symlink("etc/ssl/cert.pem", "/usr/roots.pem"), File("usr/roots.pem", 0o644, "the image's roots\n")))
		p.prints("served\n", sh(ref, "wget -qO- http://api.test:"+port,
			"--add-host", "api.test:127.0.0.1", "--allow-host", "api.test:"+port)...)

		p.write(p.home+"/roots.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
		p.env = []string{"TOKEN=the-real-value-of-it", "SSL_CERT_FILE=" + p.home + "/roots.pem"}
		p.prints("-----BEGIN CERTIFICATE-----\nthe image's roots\n", sh(ref, `case $TOKEN in '' | *real-value*) exit 1 ;; esac
			head -n1 $SSL_CERT_FILE; grep -qF -e "$(sed -n 2p $NODE_EXTRA_CA_CERTS)" /etc/ssl/cert.pem; tail -n1 /etc/ssl/cert.pem`,
			"--add-host", "api.test:127.0.0.1", "--secret", "TOKEN=api.test:"+port)...)
	})
}

func TestLimitsHoldInAnImage(t *testing.T) {
	p := me(t)
	ref := p.save(shellImage(t, v1.Config{}))
	p.fails("can't fork", sh(ref, "for _ in 1 2 3 4 5 6; do sleep 600 & done", "--pids", "4")...)
}

func TestASandboxWithANameKeepsItsImage(t *testing.T) {
	eachPerson(t, func(t *testing.T, p *person) {
		ref := p.save(shellImage(t, v1.Config{User: "app", WorkingDir: "/home/app", Env: []string{"GREETING=hello"}}))
		if r := p.try("do", "--image", ref, "--name", "box", "--detach"); r.status != 0 {
			t.Fatalf("%+v", r)
		}
		defer p.try("delete", "--force", "box")
		contains(t, p.try("images", "prune").out, "it is in use")
		p.prints("1234 /home/app hello\n", "exec", "box", "--", "sh", "-c", "echo $(id -u) $PWD $GREETING")
	})
}

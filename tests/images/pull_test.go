package images

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/creack/pty"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	. "github.com/redoubt-sandbox/redoubt/sandbox/images/imagetest"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// saying is an image that prints a word.
func saying(t testing.TB, word string) Image {
	return Image{
		Config: v1.Config{Cmd: []string{"busybox", "cat", "/word"}},
		Layers: [][]byte{base(t), Tar(File("word", 0o644, word+"\n"))},
	}
}

func TestPullPolicies(t *testing.T) {
	r := startRegistry(t, false)
	first, second := saying(t, "first"), saying(t, "second")
	first.Compress, second.Compress = Zstd, Zstd
	one, two := first.Build(), second.Build()
	var requests atomic.Int32
	host := r.behind(t, func(http.ResponseWriter, *http.Request) bool { return requests.Add(1) < 0 })
	ref := host + "/team/app:v1"
	eachPerson(t, func(t *testing.T, p *person) {
		r.push(t, "team/app:v1", one)
		p.fails("never to pull", "do", "--image", ref, "--pull", "never")
		p.fails("use missing, always or never", "do", "--image", ref, "--pull", "sometimes")
		p.fails("no such image in the registry", "do", "--image", ref+"0")
		contains(t, p.prints("first\n", "do", "--image", ref), "pulling "+ref, "layer 2 of 2 is downloaded", "layer 2 of 2 is unpacked", one.Digest.String())

		r.push(t, "team/app:v1", two)
		before := requests.Load()
		for _, args := range [][]string{{ref}, {ref, "--pull", "never"}, {host + "/team/app@" + one.Digest.String()}} {
			if said := p.prints("first\n", append([]string{"do", "--image"}, args...)...); said != "" || requests.Load() != before {
				t.Errorf("%q, which is cached, made %d requests and said %q", args, requests.Load()-before, said)
			}
		}
		contains(t, p.prints("second\n", "do", "--image", ref, "--pull", "always"), "layer 1 of 2 is in the cache")
		p.prints("second\n", "do", "--image", ref)
		contains(t, p.try("images").out, ref, "(no name)")
		p.prints("first\n", "do", "--image", ref+"@"+one.Digest.String())
	})
}

func TestAnIndexGivesTheImageForThisPlatform(t *testing.T) {
	r, p := startRegistry(t, false), me(t)
	arm, riscv := Image{Architecture: "arm64"}.Build(), Image{Architecture: "riscv64"}.Build()
	ours := saying(t, "amd64")
	ours.Compress = Gzip
	ref := r.push(t, "app:all", Index(arm, ours.Build(), riscv))
	p.prints("amd64\n", "do", "--image", ref)
	p.fails("it is for linux/arm64, linux/riscv64, and Redoubt runs only linux/amd64", "do", "--image", r.push(t, "app:others", Index(arm, riscv)))
	p.fails("it is for linux/arm64, and", "do", "--image", r.push(t, "app:arm", arm))
	r.stop()
	p.prints("amd64\n", "do", "--image", ref)
	p.fails("connection refused", "do", "--image", ref, "--pull", "always")
	p.prints("amd64\n", "do", "--image", ref)
}

func TestDockersCredentials(t *testing.T) {
	r := startRegistry(t, true)
	ref := r.push(t, "private:1", saying(t, "welcome").Build())
	login := func(password string) string {
		return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.host, base64.StdEncoding.EncodeToString([]byte(account+":"+password)))
	}
	eachPerson(t, func(t *testing.T, p *person) {
		pull := []string{"do", "--image", ref, "--pull", "always"}
		p.fails("docker login "+r.host, pull...)
		config := p.folder(".docker") + "/config.json"
		p.write(config, login(password))
		p.prints("welcome\n", pull...)
		p.write(config, login("wrong"))
		p.fails("401 Unauthorized", pull...)
		p.write(config, "{")
		p.fails("config.json", pull...)

		elsewhere := p.folder("elsewhere")
		p.env = []string{"DOCKER_CONFIG=" + elsewhere}
		p.write(elsewhere+"/config.json", login(password))
		p.prints("welcome\n", pull...)

		p.write(elsewhere+"/config.json", fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, r.host))
		p.fails("docker-credential-test", pull...)
		script := fmt.Sprintf("#!/bin/sh\ncase $1:$(cat) in get:%s) echo '{\"Username\": %q, \"Secret\": %q}' ;; *) echo '{}' ;; esac\n", r.host, account, password)
		must(t, harness.WriteProgram(p.folder("bin")+"/docker-credential-test", []byte(script)))
		p.prints("welcome\n", pull...)
	})
}

// Public registries work like this.
func TestTokensAndRedirectsOverTLS(t *testing.T) {
	r, p := startRegistry(t, false), me(t)
	r.push(t, "app:1", saying(t, "secure").Build())
	storage := r.behind(t, func(_ http.ResponseWriter, request *http.Request) bool {
		if request.Header.Get("Authorization") != "" {
			t.Error("the token followed a redirect")
		}
		return false
	})
	server := r.front(t, func(w http.ResponseWriter, request *http.Request) bool {
		switch {
		case request.URL.Path == "/token" && request.FormValue("scope") == "repository:app:pull":
			fmt.Fprint(w, `{"token": "granted"}`)
		case request.Header.Get("Authorization") != "Bearer granted":
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="https://%s/token",service="test"`, request.Host))
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(request.URL.Path, "/blobs/"):
			http.Redirect(w, request, "http://"+storage+request.URL.Path, http.StatusTemporaryRedirect)
		default:
			return false
		}
		return true
	})
	server.EnableHTTP2 = true
	server.StartTLS()
	ref := server.Listener.Addr().String() + "/app:1"
	p.fails("certificate in SSL_CERT_FILE", "do", "--image", ref)
	p.write(p.home+"/roots.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	p.env = []string{"SSL_CERT_FILE=" + p.home + "/roots.pem"}
	p.prints("secure\n", "do", "--image", ref)
}

func TestCorruptBlobsAreRefused(t *testing.T) {
	r, p := startRegistry(t, false), me(t)
	b := saying(t, "sound").Build()
	index := Index(b)
	ref := r.push(t, "app:1", index)
	for what, c := range map[string]struct {
		blob     []byte
		old, new string
	}{
		"layer 2":       {b.Layers[1], "sound", "wrong"},
		"layer 2 (":     {b.Layers[1], "sound", "a longer one"},
		"configuration": {b.Config, "/word", "/ward"},
		"manifest":      {b.Manifest, `{"`, `{ "`},
	} {
		r.overwrite(t, c.blob, bytes.Replace(c.blob, []byte(c.old), []byte(c.new), 1))
		p.fails(what, "do", "--image", ref)
		p.fails("never to pull", "do", "--image", ref, "--pull", "never")
		r.overwrite(t, c.blob, c.blob)
	}
	p.prints("sound\n", "do", "--image", ref)

	// A damaged copy in the cache is not passed on to the next image that has the layer.
	must(t, os.WriteFile(fmt.Sprintf("%s/images/%s/layers/%s", p.cache(), Digest(b.Config).Hex, Digest(b.Layers[0]).Hex), b.Layers[1], 0o600))
	contains(t, p.prints("next\n", "do", "--image", r.push(t, "app:2", saying(t, "next").Build())), "layer 1 of 2 is downloaded")
}

// sendHalf starts to answer with a blob.
func sendHalf(w http.ResponseWriter, blob []byte) {
	w.Header().Set("Content-Length", strconv.Itoa(len(blob)))
	_, _ = w.Write(blob[:len(blob)/2])
	w.(http.Flusher).Flush()
}

func TestADownloadThatBreaksOffIsRepeated(t *testing.T) {
	r, p := startRegistry(t, false), me(t)
	b := saying(t, "whole").Build()
	r.push(t, "app:1", b)
	var broken atomic.Bool
	host := r.behind(t, func(w http.ResponseWriter, request *http.Request) bool {
		if asksFor(request, b.Layers[0]) && !broken.Swap(true) {
			sendHalf(w, b.Layers[0])
			panic(http.ErrAbortHandler)
		}
		return false
	})
	if p.prints("whole\n", "do", "--image", host+"/app:1"); !broken.Load() {
		t.Error("nothing broke off")
	}
}

func TestATerminalGetsOneLine(t *testing.T) {
	r, p := startRegistry(t, false), me(t)
	ref := r.push(t, "app:1", saying(t, "done").Build())
	terminal, err := pty.StartWithSize(p.command("do", "--image", ref), &pty.Winsize{Rows: 24, Cols: 40})
	must(t, err)
	defer terminal.Close()
	shown, _ := io.ReadAll(terminal) // It ends with EIO.
	redrawn, rest, _ := strings.Cut(string(shown), "\r\x1b[K")
	for _, line := range strings.Split(redrawn, "\r")[1:] {
		if !strings.HasSuffix(line, "% unpacked\x1b[K") || len(line) > 39+len("\x1b[K") {
			t.Errorf("it drew %q", line)
		}
	}
	if !strings.HasPrefix(redrawn, "\rredoubt: pulling") || strings.Count(rest, "\n") != 2 || !strings.Contains(rest, "is ready") || !strings.Contains(rest, "done") {
		t.Errorf("the terminal got %q", shown)
	}
}

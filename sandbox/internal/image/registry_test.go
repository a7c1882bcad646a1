package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	it "github.com/redoubt-sandbox/redoubt/sandbox/images/imagetest"
)

// These have made-up servers, for what docker-registry does not do. tests/images has the real one.

func serve(t *testing.T, handler http.HandlerFunc) (host string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// serveImage answers as a registry that has an image under every name.
func serveImage(w http.ResponseWriter, r *http.Request, b it.Built) {
	if _, hex, ok := strings.Cut(r.URL.Path, "/blobs/sha256:"); ok {
		_, _ = w.Write(it.Layout(b)["blobs/sha256/"+hex])
	} else {
		_, _ = w.Write(b.Manifest)
	}
}

func withLogin(t *testing.T, host, entry string) {
	t.Setenv("DOCKER_CONFIG", it.Files{"config.json": fmt.Appendf(nil, `{"auths": {%q: %s}}`, host, entry)}.Write(t, t.TempDir()))
}

func TestTokensComeFromTheServerThatIsNamed(t *testing.T) {
	b := saying("granted").Build()
	for entry, want := range map[string]string{
		`{}`:                       "GET  ",
		`{"auth": "YTpiOmM="}`:     "GET Basic YTpiOmM= ",
		`{"identitytoken": "key"}`: "POST  key",
	} {
		freshCache(t)
		var issued, spent atomic.Int32
		tokens := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if got := r.Method + " " + r.Header.Get("Authorization") + " " + r.FormValue("refresh_token"); got != want {
				t.Errorf("the login was %q, want %q", got, want)
			} else if got := r.FormValue("service") + " " + r.FormValue("scope") + " " + r.FormValue("a"); got != "x,y repository:team/app:pull b" {
				t.Errorf("it asked for %q", got)
			}
			fmt.Fprintf(w, `{"access_token": "t%d"}`, issued.Add(1))
		})
		host := serve(t, func(w http.ResponseWriter, r *http.Request) {
			// Each token expires after one use.
			if r.Header.Get("Authorization") != fmt.Sprint("Bearer t", spent.Load()+1) {
				demand(w, `Negotiate, Bearer realm="http://`+tokens+`/token?a=b",service="x,y"`)
				return
			}
			spent.Add(1)
			serveImage(w, r, b)
		})
		withLogin(t, host, entry)
		wantFiles(t, host+"/team/app", Options{}, "word=granted")
	}
}

func TestAnotherServerGetsNoCredentials(t *testing.T) {
	freshCache(t)
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" || r.Method != http.MethodGet {
			t.Errorf("it got %s with %v", r.Method, r.Header)
		}
		demand(w, `Bearer realm="http://`+r.Host+`/token"`)
	})
	var challenge atomic.Value
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" && r.URL.Path != "/token" {
			demand(w, challenge.Load().(string))
		} else {
			http.Redirect(w, r, "http://"+other+"/?signature=private", http.StatusTemporaryRedirect)
		}
	})
	withLogin(t, host, `{"auth": "YTpi", "identitytoken": "key"}`)
	for header, why := range map[string]string{"Basic": other + " answers 401", `Bearer realm="http://` + host + `/token"`: "redirects a login", "Bearer": "names no server"} {
		challenge.Store(header)
		if _, err := look(t, host+"/app", Options{}); !strings.Contains(fmt.Sprint(err), why) || strings.Contains(fmt.Sprint(err), "private") {
			t.Errorf("got %v, want %q and no signature", err, why)
		}
	}
}

// overTLS asks a registry on loopback that has TLS, as a user with a password.
func overTLS(t *testing.T, handler http.HandlerFunc) (*registry, error) {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	r := newRegistry(remoteName{host: server.Listener.Addr().String(), repository: "app", tag: "1"})
	defer r.close()
	r.transport.secure = server.Client().Transport.(*http.Transport)
	withLogin(t, r.name.host, `{"auth": "YTpi"}`)
	_, err := r.recipe(t.Context())
	return r, err
}

func demand(w http.ResponseWriter, challenge string) {
	w.Header().Set("WWW-Authenticate", challenge)
	w.WriteHeader(http.StatusUnauthorized)
}

func TestALoginThatBeganWithTLSKeepsToIt(t *testing.T) {
	plain := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("a plain server got %v", r.Header) })
	_, err := overTLS(t, func(w http.ResponseWriter, _ *http.Request) { demand(w, `Bearer realm="http://`+plain+`"`) })
	if !strings.Contains(fmt.Sprint(err), "the registry has TLS") {
		t.Errorf("a plain server for tokens: %v", err)
	}
	r, err := overTLS(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			panic(http.ErrAbortHandler)
		}
		demand(w, "Basic")
	})
	if r.scheme != "https" || !errors.Is(err, errBrokeOff) {
		t.Errorf("a registry that hung up was asked by %s: %v", r.scheme, err)
	}
}

func TestAnOriginIsASchemeAHostAndAPort(t *testing.T) {
	for other, want := range map[string]bool{
		"https://a.test:443/b": true, "https://a.test:444": false, "http://a.test": false, "http://a.test:443": false, "https://b.a.test": false,
	} {
		if sameOrigin(httptest.NewRequest(http.MethodGet, "https://a.test", nil), httptest.NewRequest(http.MethodGet, other, nil)) != want {
			t.Errorf("%s: want %v", other, want)
		}
	}
}

// withHelper makes a script Docker's store of credentials.
func withHelper(t *testing.T, script string) {
	dir := it.Files{"config.json": []byte(`{"credsStore": "test"}`)}.Write(t, t.TempDir())
	must(t, os.WriteFile(dir+"/docker-credential-test", []byte("#!/bin/sh\n"+script), 0o700))
	t.Setenv("DOCKER_CONFIG", dir)
	t.Setenv("PATH", dir)
}

func TestABrokenHelperBarsOnlyPrivateImages(t *testing.T) {
	freshCache(t)
	withHelper(t, "true")
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/token" {
			fmt.Fprint(w, `{"token": "anyone"}`)
		} else if r.Header.Get("Authorization") == "Bearer anyone" && strings.Contains(r.URL.Path, "/public/") {
			serveImage(w, r, saying("free").Build())
		} else {
			demand(w, `Bearer realm="http://`+r.Host+`/token"`)
		}
	})
	wantFiles(t, host+"/public", Options{}, "word=free")
	wantFailure(t, host+"/private", Options{}, "401 Unauthorized; ask docker-credential-test")

	it.Files{"config.json": []byte(`{"credsStore": "in/project"}`)}.Write(t, os.Getenv("DOCKER_CONFIG"))
	wantFailure(t, host+"/private", Options{}, "which is a path")
}

func TestAContextEndsTheWaitForAHelper(t *testing.T) {
	freshCache(t)
	pipe := t.TempDir() + "/pipe"
	must(t, unix.Mkfifo(pipe, 0o600))
	withHelper(t, "read answer <"+pipe)
	ctx, cancel := context.WithCancel(t.Context())
	person := make(chan *os.File, 1)
	go func() {
		f, _ := os.OpenFile(pipe, os.O_WRONLY, 0) // This waits for the helper.
		person <- f
		cancel()
	}()
	if _, err := Open(ctx, serve(t, func(w http.ResponseWriter, _ *http.Request) { demand(w, "Basic") })+"/app", Options{}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	must(t, (<-person).Close())
}

func TestWhatBreaksOffIsAskedForAgain(t *testing.T) {
	freshCache(t)
	var requests atomic.Int32
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close") // On a used connection the standard client would try again.
		switch requests.Add(1) % attempts {
		case 1:
			w.Header().Set("Content-Length", "1")
		case 2:
			panic(http.ErrAbortHandler)
		default:
			serveImage(w, r, saying("whole").Build())
		}
	})
	wantFiles(t, host+"/app", Options{}, "word=whole")
}

func TestABusyRegistryIsAskedAgain(t *testing.T) {
	freshCache(t)
	var requests atomic.Int32
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if strings.Contains(r.URL.Path, "/rude/") {
			http.Error(w, `{"errors": [{"message": "go\u001b[2J away"}]}`, http.StatusBadRequest)
		} else {
			serveImage(w, r, saying("a").Build())
		}
	})
	wantFiles(t, host+"/app", Options{}, "word=a")
	wantFailure(t, host+"/rude", Options{}, `400 Bad Request: go\x1b[2J away`)
	wantFailure(t, host+"/app@"+it.Digest(nil).String(), Options{}, "it is corrupt")
}

func TestASilentServerIsGivenUp(t *testing.T) {
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/body" {
			w.(http.Flusher).Flush()
		}
		<-r.Context().Done()
	})
	impatient := newTransport(host)
	impatient.patience = 50 * time.Millisecond
	for _, path := range []string{"/header", "/body"} {
		response, err := (&http.Client{Transport: impatient}).Get("http://" + host + path)
		if err == nil {
			_, err = io.ReadAll(response.Body)
			must(t, response.Body.Close())
		}
		if err == nil || !strings.Contains(err.Error(), "sent nothing") {
			t.Errorf("%s: %v", path, err)
		}
	}
}

// Nothing is really dialled.
func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	dialled := errors.New("dialled")
	local := newTransport("localhost:5000")
	local.plain.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, dialled }
	for host, want := range map[string]error{
		"localhost": dialled, "LocalHost": dialled, "a.localhost:5000": dialled, "127.0.0.2:5000": dialled, "[::1]:5000": dialled,
		"192.0.2.1:5000": errPlain, "registry.test": errPlain, "localhost.test": errPlain, "127.0.0.1.test": errPlain,
	} {
		request, err := http.NewRequest(http.MethodGet, "http://"+host+"/v2/", nil)
		must(t, err)
		if _, err := local.RoundTrip(request); !errors.Is(err, want) {
			t.Errorf("%s: %v, want %v", host, err, want)
		}
	}
	if newTransport("registry.test").plain != nil {
		t.Error("a registry elsewhere could send a client to this machine's plain servers")
	}
}

func TestChallengesAreParsed(t *testing.T) {
	for header, want := range map[string]string{
		`Basic realm="a \"b\", c"`:                      `[{basic map[realm:a "b", c]}]`,
		`BEARER Realm = x,scope="r:a:pull,push", Basic`: `[{bearer map[realm:x scope:r:a:pull,push]} {basic map[]}]`,
		`a=b = , Bearer realm="open\`:                   `[{bearer map[realm:open\]}]`,
		` ,`:                                            `[]`,
	} {
		if got := fmt.Sprint(parseChallenges(header)); got != want {
			t.Errorf("%s: %s", header, got)
		}
	}
}

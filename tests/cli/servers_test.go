package cli

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/redoubt-sandbox/redoubt/internal/testnet"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// serve starts an HTTPS server on loopback, at $PORT, until the script ends. It writes
// its authority to ca.crt, and each request's host, path and Authorization to requests.
//
//	git.test      the repositories in $WORK/repos, for the bearer of the token
//	pypi.test     an index that has the package "greeting"
//	api.test      a word for the bearer of the token
//	other.test    anything, for anybody
func serve(ts *testscript.TestScript, args []string) {
	requests, err := os.OpenFile(ts.MkAbs("requests"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	ts.Check(err)
	private := func(next http.Handler) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") == "Bearer "+args[0] {
				next.ServeHTTP(w, r)
			} else {
				w.WriteHeader(http.StatusForbidden)
			}
		}
	}
	say := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, text) }
	}
	mux := http.NewServeMux()
	mux.Handle("git.test/", private(&cgi.Handler{Path: "/usr/bin/env", Args: []string{"git", "http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + ts.MkAbs("repos"), "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_GLOBAL=" + ts.MkAbs("repos/config"),
	}}))
	mux.Handle("pypi.test/simple/", harness.PythonIndex("greeting", "word = 'hello'\n"))
	mux.Handle("api.test/", private(say("world")))
	mux.Handle("other.test/", say("reached"))

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.Host)
		fmt.Fprintln(requests, host, r.URL.Path, r.Header.Get("Authorization"))
		mux.ServeHTTP(w, r)
	}))
	authority := testnet.NewAuthority()
	ts.Check(os.WriteFile(ts.MkAbs("ca.crt"), authority.PEM, 0o644))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{authority.Issue("git.test", "pypi.test", "api.test", "other.test")}}
	server.StartTLS()
	ts.Defer(func() {
		server.Close()
		requests.Close()
	})
	ts.Setenv("PORT", strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port))
}

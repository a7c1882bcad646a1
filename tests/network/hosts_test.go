package network

import (
	"bufio"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// get prints a page, or curl's status: 6 for no such name, 7 for no connection, and
// 35 or 56 for a reset.
const get = `get() { curl -s "$@" || echo "failed $?"; }` + "\n"

func TestNothingIsReachableByDefault(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		w.names.Set("one.test", beyond4)
		w.serve(w.router, ":80", http.HandlerFunc(tellHost))
		w.serve(w.near, ":8000", http.HandlerFunc(tellHost))
		stderr := w.expect("", get+"get one.test; get "+beyond4+"; get "+near4+":8000; get 127.0.0.1:8000", "failed 6\nfailed 7\nfailed 7\nfailed 7\n")
		wantAll(t, stderr, "--allow-host one.test would", "--allow-host "+beyond4+":80 would")
		if asked := w.names.Asked(); len(asked) > 0 {
			t.Errorf("the name server was asked for %q", asked)
		}
	})
}

func TestAllowedHostsAreReachedAndNoOthers(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		for name, address := range map[string]string{
			"one.test": beyond4, "two.test": beyond4, "a.b.wild.test": beyond4, "six.test": beyond6, "loop.wild.test": "127.0.0.1", "own.wild.test": near4,
		} {
			w.names.Set(name, address)
		}
		w.serve(w.router, ":80", http.HandlerFunc(tellHost))
		w.serve(w.router, "[::]:80", http.HandlerFunc(tellHost))
		w.serve(w.router, ":443", http.HandlerFunc(tellHost), "one.test", "two.test")
		w.serve(w.near, ":8000", http.HandlerFunc(tellHost))
		w.write(w.folder+"/roots.pem", string(w.authority.PEM))
		stderr := w.expect("--audit-log "+w.settings+"/audit --allow-host ONE.test. --allow-host *.wild.test --allow-host six.test:80 "+
			"--allow-host pinned.test:8000 --add-host pinned.test:127.0.0.1 --allow-host ["+router6+"]:80", get+`
			export CURL_CA_BUNDLE=roots.pem
			get one.test; get https://one.test -w '%{http_version}\n'; get a.b.wild.test; get six.test; get pinned.test:8000; get '[`+router6+`]'
			echo names; get two.test; get wild.test; get absent.wild.test
			echo addresses; get `+beyond4+`; get six.test:81; get loop.wild.test:8000; get own.wild.test:8000; get 127.0.0.1:8000
			echo sites; get https://two.test --connect-to ::one.test:; get one.test -H 'Host: two.test'`,
			"one.test\none.test\n2\na.b.wild.test\nsix.test\npinned.test:8000\n["+router6+"]\n"+
				"names\nfailed 6\nfailed 6\nfailed 6\naddresses\nfailed 7\nfailed 7\nfailed 7\nfailed 7\nfailed 7\nsites\nfailed 35\nfailed 56\n")
		wantAll(t, stderr, "--allow-host two.test would", "--allow-host six.test:81 would", "--add-host loop.wild.test:127.0.0.1 would")
		for _, question := range w.names.Asked() {
			if _, name, _ := strings.Cut(question, " "); name != "one.test" && name != "six.test" && !strings.HasSuffix(name, ".wild.test") {
				t.Errorf("the name server was asked for %q", question)
			}
		}
		log, _ := os.ReadFile(w.settings + "/audit")
		wantAll(t, string(log), `"kind":"lookup","op":"A","host":"one.test"}`, `"op":"tcp","host":"one.test","address":"`+beyond4+`:443"}`,
			`"host":"two.test","address":"`+beyond4+`:443","denied":"server-name"`, `"address":"`+near4+`:8000","denied":"private-address"`)
	})
}

func TestTheHostsLoopbackIsReachedWhereNamed(t *testing.T) {
	eachWorld(t, func(_ *testing.T, w *world) {
		for _, port := range []string{":8000", ":8001", ":8002"} {
			w.serve(w.near, port, http.HandlerFunc(tellHost))
		}
		w.expect("--allow-host localhost:8000 --allow-host 127.0.0.1:8001 --allow-host 0.0.0.0/0",
			get+"get localhost:8000; get 127.0.0.1:8001; get 127.0.0.1:8002; get 127.0.0.2:8001; get "+near4+":8002",
			"localhost:8000\n127.0.0.1:8001\nfailed 7\nfailed 7\nfailed 7\n")
	})
}

// peer starts testdata/peer with a command of w's.
func (w *world) peer(args ...string) *peer {
	w.t.Helper()
	p := &peer{t: w.t, cmd: w.command(args...)}
	p.cmd.Stderr = &p.errors
	p.input, _ = p.cmd.StdinPipe()
	output, _ := p.cmd.StdoutPipe()
	p.output = bufio.NewReader(output)
	w.begin(p.cmd)
	w.t.Cleanup(p.end)
	return p
}

func TestOnlyPublishedPortsOpenAndOnlyOnLoopback(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		w.folder = peerFolder(t, w.user)
		guest := w.peer(strings.Fields("do --publish 9000:8000 --publish 8001 --publish 9002:8002/udp -- root/peer")...)
		guest.expect("serve tcp :8000", "ok", "serve tcp 127.0.0.1:8001", "ok", "serve udp :8002", "ok", "serve tcp :8002", "ok")
		w.near.native().expect(
			"echo tcp 127.0.0.1:9000 1000000", "ok 127.0.0.1",
			"echo tcp 127.0.0.1:8001 10", "ok 127.0.0.1",
			"echo udp 127.0.0.1:9002 10", "ok 127.0.0.1",
			"echo tcp 127.0.0.1:8000 10", "ECONNREFUSED",
			"echo tcp 127.0.0.1:9002 10", "ECONNREFUSED",
			"echo tcp 127.0.0.1:8002 10", "ECONNREFUSED")
		w.router.native().expect("echo tcp "+near4+":9000 10", "ECONNREFUSED", "echo udp "+near4+":9002 10", "ECONNREFUSED")
		wantAll(t, w.expect("--publish 9000:80", "echo ran", ""), "port 9000", "address already in use")
	})
}

func TestDatagramsGoOnlyToAllowedAddresses(t *testing.T) {
	w := newWorld(t, harness.User{}, harness.Platforms[0])
	w.folder = peerFolder(t, w.user)
	w.router.native().expect("serve udp :7000", "ok", "serve udp :7001", "ok", "serve tcp :7000", "ok")
	guest := w.peer("do", "--allow-host", router4+":7000", "--", "root/peer")
	guest.expect("echo udp "+router4+":7000 10", "ok "+near4, "echo udp "+router4+":7001 10", "ECONNREFUSED",
		"echo tcp "+router4+":7000 4000000", "ok "+near4, "echo tcp "+router4+":7001 10", "EACCES")
}

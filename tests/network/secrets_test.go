package network

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// fetch is a Go program that uses its token. The test's own binary plays it.
func fetch(url string) int {
	request, _ := http.NewRequest("GET", url, nil)
	request.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
	response, err := http.DefaultClient.Do(request)
	if err == nil {
		_, err = io.Copy(os.Stdout, response.Body)
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

// serveAPI runs api.test, which serves only those who have the secret.
func (w *world) serveAPI() {
	repository := exec.Command(harness.SystemTool(w.t, "git"), "init", "-q", "--bare", w.t.TempDir())
	if out, err := repository.CombinedOutput(); err != nil {
		w.t.Fatalf("%v: %s", err, out)
	}
	pages := http.NewServeMux()
	pages.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "welcome") })
	pages.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.Header.Get("Authorization")) })
	pages.Handle("/away", http.RedirectHandler("https://other.test/", http.StatusFound))
	pages.Handle("/git/", &cgi.Handler{
		Path: repository.Path, Args: []string{"http-backend"}, Root: "/git",
		Env: []string{"GIT_PROJECT_ROOT=" + repository.Args[4], "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=guest"},
	})
	pages.Handle("/simple/", harness.PythonIndex("demo", ""))
	w.names.Set("api.test", beyond4)
	w.serve(w.router, beyond4+":443", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == dummySecret || r.Header.Get("Authorization") == "Bearer "+dummySecret {
			pages.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="api"`)
		http.Error(w, "who are you?", http.StatusUnauthorized)
	}), "api.test")
}

func TestClientsUseASecretUnchanged(t *testing.T) {
	python := harness.SystemTool(t, "python3")
	harness.SystemTool(t, "node")
	if exec.Command(python, "-c", "import pip, requests").Run() != nil {
		harness.Lacking(t, "the system's Python lacks pip or requests")
	}
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	const welcome = "welcome\n"
	eachWorld(t, func(t *testing.T, w *world) {
		w.serveAPI()
		w.write(w.folder+"/client", string(self))
		w.expect("--secret TOKEN=api.test", `env -i curl -s -u "x:$TOKEN" https://api.test`, welcome)
		for name, c := range map[string]struct{ script, want string }{
			"curl":     {`curl -sS --http2 -H "Authorization: Bearer $TOKEN" https://api.test https://api.test -w '%{num_connects}\n'`, welcome + "1\n" + welcome + "0\n"},
			"go":       {`./client fetch https://api.test`, welcome},
			"node":     {`node -e 'fetch("https://api.test", {headers: {authorization: "Bearer " + process.env.TOKEN}}).then(r => r.text()).then(t => console.log(t.trim()))'`, welcome},
			"requests": {python + ` -c 'import os, requests; print(requests.get("https://api.test", auth=("x", os.environ["TOKEN"])).text, end="")'`, welcome},
			"urllib": {python + ` -c 'import os, ssl, urllib.request as u; c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen(u.Request("https://api.test", headers={"Authorization": "Bearer " + os.environ["TOKEN"]}), context=c).read().decode(), end="")'`, welcome},
			"pip": {python + ` -m pip -q --disable-pip-version-check download -d /tmp/got -i "https://x:$TOKEN@api.test/simple" demo && ls /tmp/got`, "demo-1.0-py3-none-any.whl\n"},
			"git": {`cd /tmp; url="https://x:$TOKEN@api.test/git/"; git init -q one; echo text >one/file; git -C one add file
				git -C one -c user.name=guest -c user.email=guest@api.test commit -qm first; git -C one push -q "$url" HEAD:refs/heads/topic
				git clone -q -b topic "$url" two; cat two/file`, "text\n"},
		} {
			// Root's guest has only the variables to go by, as in a container.
			w.expect("--secret TOKEN=api.test", "# "+name+"\n[ $(id -u) != 0 ] || rm -f /etc/ssl/certs/ca-certificates.crt\n"+c.script, c.want)
		}
	})
}

func TestASecretGoesNowhereElse(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		var mu sync.Mutex
		var seen []string
		spy := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, r.Host+" "+r.Header.Get("Authorization"))
		})
		w.serveAPI()
		w.names.Set("other.test", router4)
		w.serve(w.router, router4+":443", spy, "other.test")
		w.serve(w.router, beyond4+":8443", spy, "other.test")
		w.serve(w.router, ":80", spy)
		const bearer = "Bearer redoubt-secret-TOKEN-placeholder"
		stderr := w.expect("--debug --log "+w.settings+"/log --audit-log "+w.settings+"/audit --secret TOKEN=api.test --allow-host other.test", get+`
			auth="Authorization: Bearer $TOKEN"; echo "$auth"
			get -H "$auth" https://api.test/echo
			get -H "$auth" --location-trusted https://api.test/away
			get -H "$auth" http://api.test
			get -H "$auth" -H 'Host: other.test' https://api.test
			get -H "$auth" https://api.test:8443
			cat /proc/*/environ /dev/redoubt/* | grep -c 'PRIVATE\|dummy-5f2c'`,
			"Authorization: "+bearer+"\nBearer "+strings.Repeat("*", len(dummySecret))+"\nfailed 56\nfailed 35\n0\n")
		if got, want := strings.Join(seen, "\n"), "other.test "+bearer+"\napi.test "+bearer; got != want {
			t.Errorf("the other servers saw:\n%s\nwant:\n%s", got, want)
		}
		log, _ := os.ReadFile(w.settings + "/log")
		audit, _ := os.ReadFile(w.settings + "/audit")
		wantAll(t, string(audit), `"variable":"TOKEN"}`, `"denied":"cleartext"`, `"denied":"unverified"`, `"denied":"server-name"`)
		wantAll(t, stderr, "SSL_CERT_FILE")
		if len(log) == 0 || strings.Contains(string(log)+string(audit), dummySecret) {
			t.Errorf("the logs have:\n%s%s", log, audit)
		}
	})
}

// holdsSecret searches a process's arguments, environment and writable memory.
func holdsSecret(t *testing.T, pid int) (outside, inMemory bool) {
	read := func(name string) string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
		return string(text)
	}
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	if err != nil {
		t.Fatal(err)
	}
	defer memory.Close()
	for line := range strings.Lines(read("maps")) {
		var start, end int64
		var access string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &access); err == nil && access == "rw-p" && end-start <= 64<<20 {
			region := make([]byte, end-start)
			n, _ := memory.ReadAt(region, start)
			inMemory = inMemory || strings.Contains(string(region[:n]), dummySecret)
		}
	}
	return strings.Contains(read("cmdline")+read("environ"), dummySecret), inMemory
}

func TestOnlyTheBrokerIsGivenASecret(t *testing.T) {
	w := newWorld(t, harness.User{}, harness.Platforms[0])
	w.serveAPI()
	guest := w.peer("do", "--memory", "1G", "--secret", "TOKEN=api.test", "--", "sh", "-c", `while read -r page; do curl -sH "Authorization: Bearer $TOKEN" https://api.test$page; done`)
	guest.expect("/", "welcome", "/echo", "Bearer "+strings.Repeat("*", len(dummySecret)))
	broker := brokerOf(guest)
	for processes := harness.Children(guest.cmd.Process.Pid); len(processes) > 0; processes = append(processes[1:], harness.Children(processes[0])...) {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", processes[0]))
		if len(name) == 0 {
			continue // It has ended.
		} else if outside, inMemory := holdsSecret(t, processes[0]); outside || inMemory != (processes[0] == broker) {
			t.Errorf("%q has it in its arguments or environment: %t; in its memory: %t", name, outside, inMemory)
		}
	}
	if broker == 0 {
		t.Error("there is no broker")
	}
}

func TestAMisusedSecretIsRefusedWithoutBeingShown(t *testing.T) {
	w := newWorld(t, harness.User{}, harness.Platforms[0])
	for _, c := range []struct{ variable, flags, script, want string }{
		{"", "--secret ABSENT=api.test", "echo ran", "ABSENT: the variable is not set"},
		{"", "--secret TOKEN=api.test", "echo " + dummySecret, "its value is in the command's arguments"},
		{"", "--secret TOKEN=" + dummySecret, "echo ran", "must be a host"},
		{"", "--secret " + dummySecret + "=api.test", "echo ran", "the name of a variable"},
		{"KEY=dummy_word", "--secret dummy_word=api.test", "echo ran", "leave out the $"},
		{"KEY=dummy_word", "--secret KEY=dummy_word", "echo ran", "what follows = is its value"},
		{"", "--network=none --secret TOKEN=api.test", "echo ran", "--network=none"},
		{"COPY=x" + dummySecret, "--secret TOKEN=api.test --env COPY", "echo ran", "also in the guest's variable COPY"},
		{"TOKEN=" + dummySecret + "\r\nHost: other.test", "--secret TOKEN=api.test", "echo ran", "line break"},
		{"TOKEN=abc", "--secret TOKEN=api.test", "echo ran", "shorter than"},
		{"SSL_CERT_FILE=/dev/null", "--secret TOKEN=api.test", "echo ran", "SSL_CERT_FILE: /dev/null has no certificate"},
	} {
		cmd := w.command(append(strings.Fields("do "+c.flags), "--", "sh", "-c", c.script)...)
		if c.variable != "" {
			cmd.Env = append(cmd.Env, c.variable)
		}
		if stdout, stderr := w.output(cmd); stdout != "" || !strings.Contains(stderr, c.want) || strings.Contains(stderr, "dummy") {
			t.Errorf("%+v: got %q and %q", c, stdout, stderr)
		}
	}
}

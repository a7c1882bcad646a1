package policy

import (
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
)

func hiding(t *testing.T, patterns ...string) FileRules {
	t.Helper()
	var rules FileRules
	for _, text := range patterns {
		glob, err := ParseGlob(text, "/home/m[e]", "/srv/app")
		if err != nil {
			t.Fatal(err)
		}
		rules.Hide = append(rules.Hide, glob)
	}
	return rules
}

// judged takes a final slash for a folder.
func judged(rules FileRules, path string) Place {
	return rules.Judge(strings.TrimSuffix(path, "/"), strings.HasSuffix(path, "/"))
}

func wantDenied(t *testing.T, rules FileRules, want audit.Reason, paths string) {
	t.Helper()
	for path := range strings.FieldsSeq(paths) {
		if got := judged(rules, path).Denied(); got != want {
			t.Errorf("under %v, %s is denied as %q, want %q", rules.Hide, path, got, want)
		}
	}
}

func TestGlobsMatch(t *testing.T) {
	for _, c := range []struct{ pattern, hidden, shown string }{
		{"*.key", "/a.key /x/y/.b.key /x/a.key/inner", "/a.keys /x/key /a.KEY"},
		{"build/", "/srv/app/build/ /x/build/y", "/x/builder"},
		{"./notes", "/srv/app/notes", "/srv/app/sub/notes /notes"},
		{"deploy/keys", "/srv/app/deploy/keys/a", "/srv/app/x/deploy/keys /srv/app/deploy/"},
		{"../other/*", "/srv/other/a", "/srv/other/ /srv/app/other/a"},
		{"~/x", "/home/m[e]/x", "/home/me/x"},
		{"~", "/home/m[e]/x", "/home/"},
		{"**/a/b", "/a/b /x/a/a/b/c", "/a/x/b"},
		{"/a/**/**/z", "/a/z /a/b/c/z", "/z /a/b/"},
		{"./**/*.pem", "/srv/app/a.pem /srv/app/x/y/a.pem", "/etc/ssl/cert.pem"},
		{"secrets/**", "/srv/app/secrets/a /srv/app/secrets/b/c", "/srv/app/secrets/"},
		{"[!a-c]?.txt", "/d1.txt", "/a1.txt /d.txt"},
		{`a\*b`, "/a*b", "/axb"},
		{`/x/\*\*/y`, "/x/**/y", "/x/a/y /x/y"},
		{`\$a/b\-c`, "/srv/app/$a/b-c", "/srv/app/a/b-c"},
		{"~lock", "/x/~lock", "/x/lock"},
	} {
		wantDenied(t, hiding(t, c.pattern), audit.Hidden, c.hidden)
		wantDenied(t, hiding(t, c.pattern), "", c.shown)
	}
}

func TestBadGlobsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"": "empty", "/": "every file", "a[b": "unfinished", `a\`: "unfinished", "x*[": "unfinished", "*.{a,b}": "by itself", "a\x00": "zero byte",
		"~bob/x": "whole path", "~/x": "HOME", "a/b": "relative", "[[:digit:]]": "range", strings.Repeat("a", 5000): "too long",
		`~\mail`: "put /", `deploy\.keys`: "put /", "docs\notes": "put /", " keys": "a space", "keys ": "a space", "$HOME/mail": "not expanded",
	} {
		if _, err := ParseGlob(text, "", ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want an error with %q", text, err, want)
		}
	}
}

func TestCredentialsAreHiddenAndOrdinaryFilesAreNot(t *testing.T) {
	rules := FileRules{Credentials: true}
	wantDenied(t, rules, audit.Credential, `/p/.env /p/a/b/.env.local /p/.env.production /p/.ssh/ /p/x/.aws/credentials /p/.netrc
		/p/.config/gh/hosts.yml /p/.config/.config/git/credentials /p/.docker/config.json /p/id_ed25519 /p/.SSH/ /p/.ſſh/ /p/.ENV
		/p/.env/.netrc /p/.ssh/node_modules/x`)
	wantDenied(t, rules, "", `/p/.env/ /p/.env/bin/python /p/.env.example /p/.env.local.sample /p/.environment /p/cacert.pem
		/etc/ssl/certs/ca.pem /p/id_rsa.pub /p/.docker/Dockerfile /p/.cargo/config.toml /p/.config/git/config /p/gh /p/.git/config
		/p/node_modules/x/.env /p/v/lib/site-packages/x/.npmrc`)
}

func TestNamingShowsOnlyACredential(t *testing.T) {
	rules := hiding(t, "*.key")
	rules.Credentials, rules.Reserved, rules.Shown = true, []string{"/h/.ssh/state"}, []string{"/p/.env", "/p/a.key", "/p/.aws/config"}
	top := rules.Top("/h/.ssh")
	for name, want := range map[string]audit.Reason{"id_rsa": "", "a.key": audit.Hidden, "state": audit.Reserved, ".env": audit.Credential} {
		if got := top.Enter(name, false).Denied(); got != want {
			t.Errorf("%s is denied as %q, want %q", name, got, want)
		}
	}
	wantDenied(t, rules, "", "/p/.env")
	wantDenied(t, rules, audit.Hidden, "/p/a.key")
	wantDenied(t, rules, audit.Credential, "/p/x/.env /p/.aws/config")
}

func TestFoldCase(t *testing.T) {
	rules := hiding(t, "*.key", "/a/Secret")
	rules.FoldCase = true
	wantDenied(t, rules, audit.Hidden, "/x.KEY /A/sECRET")
}

// Every pair of folders with no obstacle between them must judge all contents alike.
func TestFoldersMoveOnlyWhereTheirContentsAreJudgedAlike(t *testing.T) {
	rules := hiding(t, "/a/b/x", "/b/*/x", "**/b/a", "/a/**/gh")
	rules.Credentials, rules.Shown = true, []string{"/.aws"}
	paths := []string{""}
	for i := 0; strings.Count(paths[i], "/") < 2; i++ {
		for _, name := range []string{"a", "b", "c", "x", ".config", "gh", "node_modules", ".env", ".aws", "id_rsa"} {
			paths = append(paths, paths[i]+"/"+name)
		}
	}
	moves, top := 0, rules.Top("/")
	for _, from := range paths[1:] {
		for _, to := range paths[1:] {
			p, q := top.Walk(from[1:], true), top.Walk(to[1:], true)
			if reason, _ := p.Obstacle(q); reason != "" || p.Denied() != "" || q.Denied() != "" || from == to {
				continue
			}
			moves++
			for _, inner := range paths[1:] {
				if p.Walk(inner[1:], false).Denied() != q.Walk(inner[1:], false).Denied() {
					t.Fatalf("%s may move to %s, which changes the verdict on %s", from, to, inner)
				}
			}
		}
	}
	if moves < 100 {
		t.Errorf("only %d moves are allowed", moves)
	}
}

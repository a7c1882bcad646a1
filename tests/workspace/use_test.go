package workspace

import (
	"bufio"
	_ "embed"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestReviewAndApply(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.host(`mkdir src; seq 10 > src/a; echo bye > gone; echo 'echo hi' > run; printf '\0\1' > blob; echo same > same`)
		l.guest(`sed -i s/5/five/ src/a; rm gone; chmod +x run; printf '\2' >> blob; ln -s src/a link; mkdir empty; printf new > 'a b'
			touch same; cp same copy; mv copy same; truncate -s 1T sparse; mkdir .vscode; echo '{}' > .vscode/tasks.json`)
		l.equal("the patch", l.redoubt(0, "diff", "w"), `# .vscode: held back: editor settings
# .vscode/tasks.json: held back: editor settings
diff --git a/.vscode/tasks.json b/.vscode/tasks.json
new file mode 100644
--- /dev/null
+++ b/.vscode/tasks.json
@@ -0,0 +1,1 @@
+{}
diff --git a/a b b/a b
new file mode 100644
--- /dev/null
+++ b/a b`+"\t"+`
@@ -0,0 +1,1 @@
+new
\ No newline at end of file
diff --git a/blob b/blob
Binary files a/blob and b/blob differ
# empty: new folder, mode 0755
diff --git a/gone b/gone
deleted file mode 100644
--- a/gone
+++ /dev/null
@@ -1,1 +0,0 @@
-bye
diff --git a/link b/link
new file mode 120000
--- /dev/null
+++ b/link
@@ -0,0 +1,1 @@
+src/a
\ No newline at end of file
diff --git a/run b/run
old mode 100644
new mode 100755
# sparse: too large to show
diff --git a/sparse b/sparse
new file mode 100644
Binary files /dev/null and b/sparse differ
diff --git a/src/a b/src/a
--- a/src/a
+++ b/src/a
@@ -2,7 +2,7 @@
 2
 3
 4
-5
+five
 6
 7
 8
`)
		l.equal("the summary", l.redoubt(0, "diff", "--stat", "w", "blob", "run", "src", "link"), `modified blob | binary, 2 => 3 bytes
added    link | symlink; +1 -0
modified run | mode 0644 => 0755
modified src/a | +1 -1
4 changes, 2 insertions(+), 1 deletion(-)
`)
		l.equal("the JSON", strings.Join(strings.Fields(l.redoubt(0, "diff", "--json", "w", "run")), ""),
			`{"version":1,"workspace":"w","folder":"`+l.project+`","changes":[{"path":"run","change":"modified",`+
				`"old":{"type":"file","mode":"0644","size":8},"new":{"type":"file","mode":"0755","size":8},"insertions":0,"deletions":0}]}`)
		l.equal("the list", strings.Fields(l.redoubt(0, "workspaces"))[4:], []string{"w", "10", "idle", l.project})

		l.has(l.in(l.project+"/src").redoubt(0, "apply", "w", "a"), "applied 1 change ")
		l.has(l.in("/").redoubt(0, "apply", "w", "sparse", l.project+"/gone"), "applied 2 changes")
		l.equal("the host's files", l.host(`sed -n 5p src/a; stat -c '%s %b' sparse; ls | xargs`), "five\n1099511627776 0\nblob run same sparse src\n")
		l.equal("the guest's files", l.guest(`./run; ls | xargs`), "hi\na b blob empty link run same sparse src\n")

		l.guest(`printf x | dd of=sparse bs=1 seek=1023G conv=notrunc status=none`)
		l.has(l.redoubt(0, "diff", "--stat", "w"), "modified sparse | too large to show")

		l.redoubt(0, "discard", "w")
		l.equal("the store", l.host(`ls -A ../state/redoubt/workspaces`), "")
		l.equal("a new workspace", l.guest(`ls | xargs`), "blob run same sparse src\n")
	})
}

func TestMistakesAreExplained(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.has(l.redoubt(128, "diff", "w"), "there is none of that name")
		l.has(l.redoubt(128, "discard", "../state"), "cannot name a workspace")
		l.has(l.redoubt(125, "do", "--workspace", "", "true"), "needs a name")
		l.has(l.redoubt(125, "do", "--workspace", "w", "--write", ".", "true"), "--workspace cannot cover")
		l.has(l.redoubt(2, "apply"), "needs a workspace's name")
		l.guest(`echo x > f`)
		l.has(l.in(l.top).expect(125, l.in(l.top).guestCommand("true")), "it covers "+l.project)
		l.has(l.redoubt(128, "apply", "w", "typo"), `neither it nor the host has "typo"`)
		l.has(l.redoubt(128, "apply", "w", "../f"), "is not in its folder")
		l.has(l.redoubt(2, "diff", "--stat", "--json", "w"), "only one of")
		l.host(`mkdir -p a/b`)
		l.guest(`rm -r a`)
		l.has(l.expect(125, l.guestCommand("true", "--read", "a/b")), "it has removed or replaced a, so")
		l.host(`mv ../project ../moved`)
		top := l.in(l.top)
		top.has(top.redoubt(128, "apply", "w"), "open its folder")
		top.host(`ln -s moved project`)
		top.has(top.redoubt(128, "apply", "w"), "now has a symlink")
		top.has(top.redoubt(0, "workspaces"), "unreadable")
		top.redoubt(0, "discard", "w")
	})
}

func TestOneUserAtATime(t *testing.T) {
	eachUser(t, func(l *lab) {
		cmd := l.guestCommand(`echo x > f; echo ready; cat`)
		in, _ := cmd.StdinPipe()
		out, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil || !bufio.NewScanner(out).Scan() {
			l.Fatal("the first run did not start: ", err)
		}
		const busy = "another redoubt command is using it"
		l.has(l.expect(125, l.guestCommand("true")), busy)
		for _, command := range []string{"diff", "apply", "discard"} {
			l.has(l.redoubt(128, command, "w"), busy)
		}
		l.has(l.redoubt(0, "workspaces", "--json"), `"in_use": true`, `"changes": 1`)
		l.redoubt(0, "do", "--workspace", "other", "--", "test", "!", "-e", "f")
		if _ = in.Close(); cmd.Wait() != nil {
			l.Fatal("the first run failed")
		}
		l.redoubt(0, "apply", "w")
	})
}

//go:embed testdata/posix.py
var posixProgram string

// TestProgramsWork runs the same steps directly and, a run each, in a workspace.
func TestProgramsWork(t *testing.T) {
	for _, tool := range []string{"python3", "git", "gcc", "make"} {
		harness.SystemTool(t, tool)
	}
	eachUserAndPlatform(t, func(l *lab) {
		l.host(`mkdir -p d/e; echo old | tee opened mapped d/e/f linked; echo 'int main(void) { return 7; }' | tee m.c m.c.orig
			python3 -IS -c 'import sqlite3; sqlite3.connect("db").executescript("create table t(x); insert into t values(1)")'
			cat > posix.py <<'EOF'` + "\n" + posixProgram + "EOF")
		direct := l.twin("direct")
		for _, step := range []string{
			`python3 -IS posix.py first; make -s m; ./m || echo $?; git init -q; git add m.c; git commit -qm first`,
			`python3 -IS posix.py second; make -q m; touch m.c; not make -q m; git status --short m.c; git log --format=%s`,
		} {
			l.equal(step, l.guest(step), direct.host(step))
		}
		l.redoubt(0, "apply", "w")
		const check = `python3 -IS -c 'import sqlite3; print(sqlite3.connect("db").execute("select sum(x) from t").fetchall())'
			./m || echo $?; git fsck 2>&1; git log --format=%s; cat opened mapped moved/e/f linked twin; stat -c %F fifo`
		l.equal("the host's files", l.host(check), direct.host(check))
	})
}

func TestFilesThatTheOwnerCannotRead(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.host(`echo old > locked; chmod 0 locked`)
		l.guest(`mkdir -p shut/in; echo x > shut/in/f; chmod 0 shut/in/f shut/in shut; chmod 644 locked`)
		l.redoubt(0, "apply", "w")
		l.isSpent()
		l.equal("the files", l.host(`for f in shut shut/in shut/in/f; do stat -c %a $f; chmod 700 $f; done; cat shut/in/f locked`), "0\n0\n0\nx\nold\n")
	})
}

func TestAChurningWorkspaceStaysSmall(t *testing.T) {
	eachUser(t, func(l *lab) {
		l.guest(`mkdir many; cd many; seq 3000 | xargs touch; seq 2 1500 | xargs rm`)
		l.equal("the files left", l.guest(`ls many | wc -l; seq 1501 3000 | (cd many; xargs rm)`), "1501\n")
		l.equal("the file left", l.guest(`ls many`), "1\n")
		l.host(`cd ../state/redoubt/workspaces/w; [ $(stat -c %s ledger) -lt 1000 ]; [ $(ls data | wc -l) = 1 ]`)
	})
}

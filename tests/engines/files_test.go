package engines

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestVolumes(t *testing.T) {
	short(t)
	eachEngine(t, func(t *testing.T, e engine) {
		shared, fixed := t.TempDir(), t.TempDir()
		writeFile(t, filepath.Join(fixed, "given"), "given\n")
		got := e.script("cat /fixed/given /one >/shared/made; touch /fixed/new 2>&1 || :; echo kept >/named/file",
			"-v", shared+":/shared", "-v", fixed+":/fixed:ro", "-v", fixed+"/given:/one", "-v", "named:/named")
		equal(t, "writing where it may not", got.output(t), "touch: /fixed/new: Read-only file system")
		equal(t, "the file on the host", readFile(filepath.Join(shared, "made")), "given\ngiven")
		equal(t, "the named volume", e.script("cat /named/file", "-v", "named:/named").output(t), "kept")
	})
}

func TestReadOnlyRoot(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		got := e.script("touch /new 2>&1 || :; echo a >/scratch/a; echo b >/dev/shm/b; cat /scratch/a /dev/shm/b; df -k /scratch | awk 'END {print $2}'",
			"--read-only", "--tmpfs", "/scratch:size=1m")
		equal(t, "output", got.output(t), "touch: /new: Read-only file system\na\nb\n1024")
	})
}

func TestTheEngineSeesWrites(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.start(image)
		e.in(name, "echo written >/root/new; echo appended >>/etc/group; rm /www/index.html")

		copied := filepath.Join(t.TempDir(), "new")
		e.must("cp", name+":/root/new", copied)
		equal(t, "the file copied out", readFile(copied), "written")
		changes := strings.Split(e.must("diff", name), "\n")
		for _, change := range []string{"A /root/new", "C /etc/group", "D /www/index.html"} {
			if !slices.Contains(changes, change) {
				t.Errorf("diff lacks %q: %q", change, changes)
			}
		}

		const look, want = "cat /root/new; tail -n 1 /etc/group; ls /www", "written\nappended"
		e.must("commit", name, "localhost/committed")
		equal(t, "the committed image", e.must("run", "--rm", "localhost/committed", "sh", "-c", look), want)
		e.must("stop", name)
		e.must("start", name)
		equal(t, "after stop and start", e.in(name, look), want)
	})
}

func TestFileCopiedInIsVisibleAtOnce(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.start(image)
		const look = "ls /www; cat /www/*"
		equal(t, "before", e.in(name, "test ! -e /www/new; "+look), "index.html\nserved")
		source := filepath.Join(t.TempDir(), "source")
		writeFile(t, source, "copied in\n")
		e.must("cp", source, name+":/www/new")
		e.must("cp", source, name+":/www/index.html")
		equal(t, "after", e.in(name, look), "index.html\nnew\ncopied in\ncopied in")
	})
}

func TestHostEditRaisesInotify(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		folder := t.TempDir()
		writeFile(t, filepath.Join(folder, "old"), "first")
		name := e.start("-v", folder+":/watched", image, "probe", "watch", "/watched")
		e.awaitLog(name, "watching")
		writeFile(t, filepath.Join(folder, "old"), "second")
		e.awaitLog(name, "modified old")
		writeFile(t, filepath.Join(folder, "new"), "")
		e.awaitLog(name, "created new")
		if err := os.Remove(filepath.Join(folder, "new")); err != nil {
			t.Fatal(err)
		}
		e.awaitLog(name, "deleted new")
		equal(t, "the edited file", e.in(name, "cat /watched/*"), "second")
	})
}

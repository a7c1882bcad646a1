package images

import (
	"archive/tar"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	. "github.com/redoubt-sandbox/redoubt/sandbox/images/imagetest"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// probe builds a program that prints its privileges and its file's extended attributes.
func probe(t *testing.T) string {
	program := t.TempDir() + "/probe"
	if out, err := exec.Command(harness.Tool(t, "gcc"), "-static", "-s", "-o", program, "testdata/probe.c").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	text, err := os.ReadFile(program)
	must(t, err)
	return string(text)
}

func TestFilesHaveTheImagesAttributes(t *testing.T) {
	// This gives CAP_NET_RAW, in effect at once.
	const netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
	program := probe(t)
	b := shellImage(t, v1.Config{User: "app", WorkingDir: "/x"},
		Dir("x", 0o555).At(5, 0),
		File("x/plain", 0o664, "plain\n").Of(70000, 70001).At(1234567890, 0),
		Link("x/again", "x/plain"),
		Symlink("x/link", "plain").Of(5, 6).At(7, 0),
		Dir("x/shut", 0), File("x/shut/secret", 0, "secret\n"),
		Dir("x/shared", 0o3777).Of(0, 50),
		Special(tar.TypeChar, "x/zero", 0o666, 1, 5), Special(tar.TypeBlock, "x/disk", 0o660, 8, 0).Of(0, 6), Special(tar.TypeFifo, "x/fifo", 0o666, 0, 0),
		File("set/uid", 0o4711, program).Of(77, 0), Link("elsewhere/uid", "set/uid"), File("set/gid", 0o2755, program).Of(0, 88),
		File("cap/raw", 0o755, program).With("security.capability", netRaw), File("cap/noted", 0o755, program).With("user.note", "hello"))
	eachPerson(t, func(t *testing.T, p *person) {
		ref := p.save(b)
		p.prints(`. 555 0:0 4 5 directory
again 664 70000:70001 2 1234567890 regular file
disk 660 0:6 1 1000000000 block special file
fifo 666 0:0 1 1000000000 fifo
link 777 5:6 1 7 symbolic link
plain 664 70000:70001 2 1234567890 regular file
shared 3777 0:50 2 1000000000 directory
shut 0 0:0 2 1000000000 directory
zero 666 0:0 1 1000000000 character special file
./disk
1,5  00 00
through
one file
`, sh(ref, `stat -c '%n %a %u:%g %h %Y %F' . *
			find . -maxdepth 1 -type b
			echo $(stat -c %t,%T zero) "$(head -c2 zero | od -An -tx1)"
			echo through >fifo & cat fifo
			[ plain -ef again ] && echo one file`)...)

		// A file that is open, or has been, must not show the mode of the host's copy.
		p.prints(strings.Repeat("77 2345 0\n77 2345 0\n1234 88 0\n1234 2345 2000\n1234 2345 0 user.note=hello\n4711 2755\n", 2),
			sh(ref, `exec 3</set/gid; for _ in 1 2; do
				/set/uid; /elsewhere/uid; /set/gid; /cap/raw; /cap/noted; echo $(stat -c %a /set/uid /set/gid); done`)...)

		p.fails("Permission denied", sh(ref, "cat shut/secret")...)
		p.fails("Permission denied", sh(ref, "echo >plain")...)
		p.prints("secret\n0\nchanged\n664 70000\n", sh(ref, `exec 3<shut/secret; cat <&3; stat -c %a shut/secret
			echo changed >plain; cat again; stat -c '%a %u' plain; rm -r /set`, "--user", "0")...)
		p.prints("plain\ngid\nuid\n", sh(ref, "cat plain; ls /set")...)

		must(t, filepath.WalkDir(p.cache(), func(path string, d fs.DirEntry, err error) error {
			must(t, err)
			info, err := d.Info()
			if must(t, err); info.Mode()&(fs.ModeSetuid|fs.ModeSetgid|fs.ModeDevice|fs.ModeNamedPipe) != 0 || d.IsDir() && info.Mode().Perm() != 0o700 {
				t.Errorf("the host has %s with the mode %v", path, info.Mode())
			}
			return nil
		}))
		contains(t, p.try("images", "prune").out, "removed")
		if left, err := os.ReadDir(p.cache() + "/images"); err != nil || len(left) != 0 {
			t.Errorf("after a prune the cache has %v (%v)", left, err)
		}
	})
}

func TestTheImageSaysWhatToRun(t *testing.T) {
	config := v1.Config{
		Entrypoint: []string{"busybox", "echo", "entry"}, Cmd: []string{"default"},
		Env: []string{"GREETING=hello", "KEPT=1"}, User: "app", WorkingDir: "/srv/new",
	}
	eachPerson(t, func(t *testing.T, p *person) {
		ref := p.save(shellImage(t, config))
		p.env = []string{"OF_THE_HOST=1"}
		p.prints("entry default\n", "do", "--image", ref)
		p.prints("entry given\n", "do", "--image", ref, "--", "given")
		p.prints("uid=1234(app) gid=2345(app) groups=50(staff),2345(app)\n/srv/new /home/app bye 1\nredoubt\n127.0.0.1\tlocalhost\n1777\n",
			sh(ref, "id; echo $PWD $HOME $GREETING $KEPT $OF_THE_HOST; hostname; head -n1 /etc/hosts; stat -c %a /tmp", "--entrypoint", "", "--env", "GREETING=bye")...)
		p.prints("uid=99 gid=50(staff) groups=50(staff)\n", "do", "--image", ref, "--user", "99:staff", "--entrypoint", "busybox", "id")
		p.fails(`no user "nemo"`, "do", "--image", ref, "--user", "nemo")
		if r := p.try("do", "--image", ref, "--entrypoint", "python3"); r.status != 127 {
			t.Errorf("a program that only the host has: %+v", r)
		}
		p.fails("no command of its own", "do", "--image", p.save(shellImage(t, v1.Config{})))
	})
}

func TestAccountsComeOnlyFromTheImage(t *testing.T) {
	p := me(t)
	p.write(p.home+"/passwd", "app:x:666:666::/:/bin/sh\n")
	for _, target := range []string{p.home + "/passwd", strings.Repeat("../", 20) + p.home + "/passwd"} {
		p.prints("42\n", sh(p.save(shellImage(t, v1.Config{User: "app"},
			Symlink("etc/passwd", target), File(p.home+"/passwd", 0o644, "app:x:42:42::/:/bin/sh\n"))), "id -u")...)
	}
}

package api

import (
	"bytes"
	"crypto/rand"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/redoubt-sandbox/redoubt/sandbox"
)

func TestFilesAreTheGuests(t *testing.T) {
	dir, outside := t.TempDir(), filepath.Join(t.TempDir(), "outside")
	for _, path := range []string{outside, dir + "/host", dir + "/.env"} {
		must(t, os.WriteFile(path, []byte("host"), 0o644))
	}
	box := start(t, sandbox.Config{Dir: dir})

	large := make([]byte, 3<<20+1)
	_, _ = rand.Read(large)
	must(t, box.WriteFile("host", large, 0o600))
	prints(t, box, "cp host /tmp/copy", "")
	if got, err := box.ReadFile("/tmp/copy"); err != nil || !bytes.Equal(got, large) {
		t.Errorf("read %d bytes and %v", len(got), err)
	} else if got, _ := os.ReadFile(dir + "/host"); string(got) != "host" {
		t.Error("the host's file has changed")
	}

	must(t, box.WriteFile("new", nil, 0o700))
	prints(t, box, `[ "$(stat -c %u new)" = "$(id -u)" ]; stat -c '%a %s' new; ln -s `+outside+" link; mkfifo fifo; truncate -s 1T /tmp/holes", "700 0\n")
	for name, want := range map[string]error{
		"link": fs.ErrNotExist, outside: fs.ErrNotExist, "": fs.ErrNotExist, "/tmp": syscall.EISDIR, "new/x": syscall.ENOTDIR, "a\x00b": syscall.EINVAL,
	} {
		_, err := box.ReadFile(name)
		wantError(t, err, want)
	}
	for name, want := range map[string]string{".env": "open .env: ", "fifo": "not a regular file", "/dev/zero": "not a regular file"} {
		if _, err := box.ReadFile(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
	if os.Getuid() == 0 { // Once is enough.
		_, err := box.ReadFile("/tmp/holes")
		wantError(t, err, syscall.EFBIG)
	} else {
		wantError(t, box.WriteFile("/etc/passwd", nil, 0o644), fs.ErrPermission)
	}
}

func TestOpenFile(t *testing.T) {
	box := start(t, sandbox.Config{})
	must(t, box.WriteFile("log", []byte("one\n"), 0o644))
	_, err := box.OpenFile("log", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	wantError(t, err, fs.ErrExist)

	f, err := box.OpenFile("log", os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = io.WriteString(f, "two\n")
	must(t, err)
	prints(t, box, "cat log", "one\ntwo\n")
	_, err = f.Read(make([]byte, 1))
	wantError(t, err, syscall.EBADF)
	must(t, f.Close())
	_, err = io.WriteString(f, "three\n")
	wantError(t, err, fs.ErrClosed)
	prints(t, box, "echo alive", "alive\n")
}

// A guest can point any name at these, and the caller has no task for them to speak of.
func TestEveryFileOfTheKernelCanBeTried(t *testing.T) {
	box := start(t, sandbox.Config{})
	names, _ := shell(t.Context(), box, "find /proc/1/ /sys /dev; find /proc -path '/proc/[0-9]*' -prune -o -print; echo /proc/self/status").Output()
	read := 0
	for name := range strings.FieldsSeq(string(names)) {
		if f, err := box.OpenFile(name, os.O_RDONLY, 0); err == nil {
			n, _ := f.Read(make([]byte, 4096))
			read += min(n, 1)
			must(t, f.Close())
		}
		if f, err := box.OpenFile(name, os.O_WRONLY, 0); err == nil {
			_, _ = io.WriteString(f, "0\n")
			must(t, f.Close())
		}
	}
	if read < 50 {
		t.Errorf("only %d files could be read", read)
	}
	prints(t, box, "echo alive", "alive\n")
}

package vfs_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// These take capabilities that no user namespace gives, so no guest program can check them.

func TestProtectedFilesRefuseChanges(t *testing.T) {
	for flag, appending := range map[vfs.InodeFlags]error{vfs.Immutable: unix.EPERM, vfs.AppendOnly: nil} {
		w := newWorld(t)
		file, dir := w.touch("/file"), w.mkdir("/dir")
		w.touch("/dir/inside")
		w.must(file.SetInodeFlags(w, flag))
		w.must(dir.SetInodeFlags(w, flag))
		for what, err := range map[string]error{
			"write":         w.tryOpen("/file", unix.O_WRONLY),
			"O_TRUNC":       w.tryOpen("/file", unix.O_WRONLY|unix.O_APPEND|unix.O_TRUNC),
			"truncate":      file.Truncate(w, 0),
			"chmod":         file.Chmod(w, 0),
			"chown":         file.Chown(w, 1, 1),
			"utimes":        file.SetTimes(w, vfs.Time{}, vfs.Time{}),
			"setxattr":      file.SetXattr(w, "user.a", nil, 0),
			"link":          w.Link(w, file, path("/other")),
			"rename":        w.Rename(w, path("/file"), path("/other"), 0),
			"unlink":        w.Unlink(w, path("/file")),
			"unlink inside": w.Unlink(w, path("/dir/inside")),
		} {
			if err != unix.EPERM {
				t.Errorf("%s with flag %#x: error = %v, want EPERM", what, flag, err)
			}
		}
		w.fails(w.tryOpen("/file", unix.O_WRONLY|unix.O_APPEND), appending)
		w.fails(w.tryOpen("/dir/new", unix.O_CREAT), appending)
		w.must(file.SetInodeFlags(w, 0))
		w.must(w.Unlink(w, path("/file")))
	}
}

func TestAHandleFollowsItsFileWithinAMount(t *testing.T) {
	w := newWorld(t)
	w.must(w.v.Bind(w.mkdir("/view"), w.mkdir("/source"), vfs.MountOptions{}))
	handle, err := w.touch("/source/file").Handle(w, false)
	w.must(err)
	at, err := w.find("/view").FindHandle(w, handle)
	w.must(err)
	w.spells(at, "/view/file")

	w.must(w.Rename(w, path("/source/file"), path("/outside"), 0))
	_, err = w.find("/view").FindHandle(w, handle)
	w.fails(err, unix.ESTALE)
	at, err = w.Root().FindHandle(w, handle)
	w.must(err)
	w.spells(at, "/outside")

	w.must(w.Unlink(w, path("/outside")))
	_, err = w.Root().FindHandle(w, handle)
	w.fails(err, unix.ESTALE)
}

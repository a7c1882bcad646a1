package gofer_test

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
)

func TestPublicOnlyServesWhatAnyUserCanRead(t *testing.T) {
	dir := tree(t, "open/public", "open/private", "closed/inner/public")
	for path, mode := range map[string]os.FileMode{"": 0o755, "open/private": 0o640, "closed": 0o750} {
		must(t, os.Chmod(filepath.Join(dir, path), mode))
	}
	client := serve(t, gofer.Export{HostPath: dir, ReadOnly: true, PublicOnly: true})

	_, fd, err := client.Open(at("open/public"), unix.O_RDONLY)
	must(t, err)
	fd.Close()
	_, err = client.Stat(at("open/private"))
	must(t, err)

	for _, path := range []string{"open/private", "closed/inner/public"} {
		_, _, err = client.Open(at(path), unix.O_RDONLY)
		wantError(t, "open "+path, err, unix.EACCES)
		_, err = client.GetXattr(at(path), "user.note")
		wantError(t, "getxattr "+path, err, unix.EACCES)
	}
	_, err = client.List(at("closed"), 0, true)
	wantError(t, "list", err, unix.EACCES)
	_, err = client.Walk(at(""), "closed/inner")
	wantError(t, "walk", err, unix.EACCES)
}

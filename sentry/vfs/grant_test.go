package vfs_test

import (
	"testing"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func TestSetIDBitsGrantTheFilesOwners(t *testing.T) {
	w := newWorld(t)
	file := w.touch("/program")
	w.must(file.Chown(w, 3, 4))
	w.must(w.v.Bind(w.mkdir("/safe"), w.Root(), vfs.MountOptions{Flags: vfs.NoSUID}))
	for _, c := range []struct {
		mode vfs.Mode
		name string
		want auth.Grant
	}{
		{0o0755, "/program", auth.NoGrant()},
		{0o4755, "/program", auth.Grant{UID: 3, GID: auth.NoGID}},
		{0o2755, "/program", auth.Grant{UID: auth.NoUID, GID: 4}},
		{0o2745, "/program", auth.NoGrant()}, // without group execute the bit means something else
		{0o6755, "/safe/program", auth.NoGrant()},
	} {
		w.must(file.Chmod(w, c.mode))
		if got, err := w.find(c.name).Grant(w); got != c.want || err != nil {
			t.Errorf("%s with mode %v: got %+v, %v", c.name, c.mode, got, err)
		}
	}
}

package loader

import (
	"testing"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func TestSetIDBitsConferTheFilesOwners(t *testing.T) {
	for _, c := range []struct {
		mode   vfs.Mode
		mount  vfs.MountFlags
		uid    auth.UID
		gid    auth.GID
		secure bool
	}{
		{0o0755, 0, 1, 2, false},
		{0o4755, 0, 3, 2, true},
		{0o2755, 0, 1, 4, true},
		{0o2745, 0, 1, 2, false}, // without group execute the bit means something else
		{0o6755, vfs.NoSUID, 1, 2, false},
	} {
		got, secure := credentialsFor(auth.New(1, 2), vfs.Access{Mode: c.mode, UID: 3, GID: 4}, c.mount)
		if got.RealUID != 1 || got.EffectiveUID != c.uid || got.EffectiveGID != c.gid || secure != c.secure {
			t.Errorf("mode %v on %v: got %+v, secure %v", c.mode, c.mount, got, secure)
		}
	}
}

package inventory

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

func sample(t testing.TB) ([]Entry, []byte) {
	entries := []Entry{
		{Path: "bin/su", Mode: unix.S_IFREG | 0o4755},
		{Mode: unix.S_IFDIR | 0o755},
		{Path: "bin", Mode: unix.S_IFDIR | 0o555, Disguises: true},
		{Path: "bin-\xff", Mode: unix.S_IFCHR, UID: 1 << 31, GID: 7, Major: 1, Minor: 3},
		{Path: "ping", Mode: unix.S_IFREG, Xattrs: map[string]string{"user.empty": "", "security.capability": "\x00\x01"}},
	}
	data, err := Encode(slices.Clone(entries))
	if err != nil {
		t.Fatal(err)
	}
	return entries, data
}

func TestEveryEntryIsFound(t *testing.T) {
	entries, data := sample(t)
	v, err := parse(data)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range entries {
		if got, found := v.Find(want.Path); !found || !cmp.Equal(got, want) {
			t.Errorf("%q: got %+v (%v), want %+v", want.Path, got, found, want)
		}
	}
	for _, absent := range []string{"a", "bin/", "bin/s", "z"} {
		if got, found := v.Find(absent); found {
			t.Errorf("%q: found %+v", absent, got)
		}
	}
}

func TestAShortInventoryIsRefused(t *testing.T) {
	_, data := sample(t)
	for n := range data {
		if _, err := parse(data[:n]); err != ErrDamaged {
			t.Errorf("%d of %d bytes: %v", n, len(data), err)
		}
	}
}

func FuzzFind(f *testing.F) {
	_, data := sample(f)
	for i := len(magic); i < len(data); i += word - 1 {
		damaged := slices.Clone(data)
		damaged[i] ^= 0x81
		f.Add(damaged, "ping")
	}
	f.Fuzz(func(t *testing.T, data []byte, path string) {
		if v, err := parse(data); err == nil {
			if e, found := v.Find(path); found && e.Path != path {
				t.Errorf("asked for %q, and got %q", path, e.Path)
			}
		}
	})
}

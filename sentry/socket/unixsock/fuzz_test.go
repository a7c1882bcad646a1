package unixsock

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func FuzzAddress(f *testing.F) {
	for _, name := range []string{"", "/run/a\x00junk", "\x00abstract\x00", strings.Repeat("a", 108), strings.Repeat("a", 109)} {
		f.Add(append([]byte{unix.AF_UNIX, 0}, name...))
	}
	f.Fuzz(func(t *testing.T, address []byte) {
		path, abstract, err := parseAddress(address)
		if err != nil {
			if err != unix.EINVAL {
				t.Fatalf("got %v, want EINVAL", err)
			}
			return
		}
		name := path + abstract
		if (path == "") == (abstract == "") || strings.Contains(path, "\x00") || len(address) > unix.SizeofSockaddrUnix || !strings.HasPrefix(string(address[2:]), name) {
			t.Fatalf("%q gives the path %q and the abstract name %q", address, path, abstract)
		}
	})
}

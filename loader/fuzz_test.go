package loader

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

func FuzzELF(f *testing.F) {
	whole, static := newSample(), newSample()
	static.header.Type, static.programs[0].Type, static.programs[1].Align = typeExecutable, segmentStack, 2<<20
	for _, seed := range [][]byte{guest.Bytes(whole), guest.Bytes(static), guest.Bytes(whole)[:100], []byte(elfMagic)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := parseBytes(data)
		if err != nil {
			if _, ok := errors.AsType[unix.Errno](err); !ok {
				t.Fatalf("%v has no errno", err)
			}
			return
		}
		if file.span.End > platform.MaxSegmentBase || file.alignment&(file.alignment-1) != 0 || len(file.interpreter) >= unix.PathMax {
			t.Fatalf("accepted %+v", file)
		}
		for _, p := range file.pieces() {
			if p.Start < file.span.Start || p.Start >= p.End || p.End > file.span.End || (uint64(p.Start|p.End)|p.offset)%platform.PageSize != 0 {
				t.Fatalf("piece %+v of a file that spans %v", p, file.span)
			}
		}
	})
}

func FuzzScript(f *testing.F) {
	for _, seed := range []string{"/bin/sh\n", " /usr/bin/env  a b \t\nrest", "\n", "a\x00b\n", strings.Repeat("a", 300), "a " + strings.Repeat("b", 300)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		words, err := parseScript([]byte(scriptMagic + line))
		if err != nil {
			if !errors.Is(err, unix.ENOEXEC) {
				t.Fatalf("got %v, want ENOEXEC", err)
			}
			return
		}
		all := strings.Join(words, "")
		if len(words) > 2 || words[0] == "" || strings.ContainsAny(words[0], " \t") || strings.ContainsAny(all, "\n\x00") || len(all) >= maxScriptLine {
			t.Fatalf("the words are %q", words)
		}
		if !strings.HasPrefix(strings.TrimLeft(line, " \t"), words[0]) || !strings.Contains(line, words[len(words)-1]) {
			t.Fatalf("the words %q are not the line's", words)
		}
	})
}

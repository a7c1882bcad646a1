package escape

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestLineAndText(t *testing.T) {
	for _, c := range []struct{ in, line, text string }{
		{"naïve 日本 \\ \ufffd", "naïve 日本 \\ \ufffd", "naïve 日本 \\ \ufffd"},
		{"a\nb\tc\r", `a\nb\tc\r`, "a\nb\tc\\r"},
		{"\x1b[2J\x7f\x00", `\x1b[2J\x7f\x00`, `\x1b[2J\x7f\x00`},
		{"\u009b\x9b\xff", `\u009b\x9b\xff`, `\u009b\x9b\xff`},
		{"\u202e\u2066\u200b\u2028\U000e0041.", `\u202e\u2066\u200b\u2028\U000e0041.`, `\u202e\u2066\u200b\u2028\U000e0041.`},
	} {
		if line, text := Line(c.in), Text(c.in); line != c.line || text != c.text {
			t.Errorf("%q: got %q and %q, want %q and %q", c.in, line, text, c.line, c.text)
		}
	}
}

func TestAShellReadsAWordBack(t *testing.T) {
	for _, s := range []string{"", "/a/b.c", "a b", "$(echo x);`y`*~", "it's", "'\n\\n\x1bf\xffa\u202e1"} {
		cmd := exec.Command("bash", "-c", "printf %s "+Word(s))
		cmd.Env = []string{"LC_ALL=C.UTF-8"}
		if out, err := cmd.Output(); err != nil || string(out) != s {
			t.Errorf("%s is %q, want %q (%v)", Word(s), out, s, err)
		}
	}
}

func FuzzNothingUnsafeRemains(f *testing.F) {
	f.Add("a\x1b\u0085\u202e\U000e0041\x7f\"\\")
	f.Add("\xff\n")
	f.Fuzz(func(t *testing.T, s string) {
		encoded, _ := json.Marshal(s)
		for _, out := range []string{Line(s), Word(s), string(JSON(encoded))} {
			if !utf8.ValidString(out) || strings.ContainsFunc(out, unsafe) {
				t.Errorf("%q gave %q", s, out)
			}
		}
		var back string
		if err := json.Unmarshal(JSON(encoded), &back); err != nil || utf8.ValidString(s) && back != s {
			t.Errorf("%q came back as %q (%v)", s, back, err)
		}
	})
}

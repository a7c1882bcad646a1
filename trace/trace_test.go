package trace

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/version1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// readAll returns each event in strace's style.
func readAll(text string) (lines []string, warning string, err error) {
	r, err := NewReader(strings.NewReader(text))
	if err != nil {
		return nil, "", err
	}
	for {
		e, err := r.Next()
		if err == io.EOF {
			return lines, r.Warning(), nil
		} else if err != nil {
			return lines, "", err
		}
		lines = append(lines, string(e.AppendText(nil)))
	}
}

func TestVersion1IsRead(t *testing.T) {
	want := []string{
		"[1] +++ runs /usr/bin/sh +++",
		"[1] brk(NULL) = 0x1000",
		"[1] ioctl(0, TCGETS, 0x7000) = -1 ENOTTY (inappropriate ioctl for device) (denied)",
		"[2] +++ forked from 1 +++",
		`[2] openat(AT_FDCWD, "nope", O_RDONLY, 0) = -1 ENOENT (no such file or directory)`,
		"[2] rseq(0x0, 0x0, 0x0, 0x0, 0x0, 0x0) = -1 ENOSYS (function not implemented)",
		"[2] --- SIGSEGV at 0x0 ---",
		"[2] +++ killed by SIGSEGV +++",
		"[1] exit_group(1)",
		"[1] +++ exited with 1 +++",
	}
	text := sample(t)
	for name, text := range map[string]string{
		"as written":    text,
		"BOM and CRLF":  "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"blank lines":   strings.ReplaceAll(text, "\n", "\n\n"),
		"no last break": strings.TrimSpace(text),
		"spaces":        strings.ReplaceAll(text, `":`, `": `),
		"later fields":  strings.ReplaceAll(text, `"type"`, `"later":{"a":[1.5]},"type"`),
	} {
		got, warning, err := readAll(text)
		if diff := cmp.Diff(want, got); diff != "" || warning != "" || err != nil {
			t.Errorf("%s: warning %q, error %v, events (-want +got):\n%s", name, warning, err, diff)
		}
	}
}

func TestVersion1IsStillWritten(t *testing.T) {
	r, err := NewReader(strings.NewReader(sample(t)))
	if err != nil {
		t.Fatal(err)
	}
	got := r.Header.AppendJSON(nil)
	for e, err := r.Next(); err == nil; e, err = r.Next() {
		got = e.AppendJSON(got)
	}
	if diff := cmp.Diff(sample(t), string(r.end.AppendJSON(got))); diff != "" {
		t.Error(diff)
	}
}

func TestCutTraceIsReadAndWarnedOf(t *testing.T) {
	text := sample(t)
	// These are the header, an exec and a call.
	for cut := strings.Index(text, "\n"); cut <= strings.Index(text, `{"type":"syscall","time":20`); cut++ {
		want := strings.Count(text[:cut+1], "\n") - 1
		if got, warning, err := readAll(text[:cut]); len(got) != want || !strings.Contains(warning, "truncated") || err != nil {
			t.Fatalf("cut at %d: %d events, want %d; warning %q; error %v", cut, len(got), want, warning, err)
		}
	}
}

func TestLossIsWarnedOf(t *testing.T) {
	for end, want := range map[string]string{
		`"events":11`:                     "has 10 events, but was written with 11",
		`"events":10,"lost":"it \u001bc"`: `incomplete: it \x1bc`,
	} {
		if _, warning, err := readAll(strings.Replace(sample(t), `"events":10`, end, 1)); !strings.Contains(warning, want) || err != nil {
			t.Errorf("%s: warning %q, error %v", end, warning, err)
		}
	}
}

func TestWhatIsNoTraceIsRefused(t *testing.T) {
	text := sample(t)
	header, events, _ := strings.Cut(text, "\n")
	for _, c := range []struct{ text, want string }{
		{"", "empty"},
		{"\x7fELF\x02\x01", "not a trace"},
		{"execve(\"/bin/true\") = 0\n", "not a trace"},
		{`{"format":"other","version":1}`, "not a trace"},
		{events, "not a trace"},
		{strings.Repeat("x", 2*MaxLine), "not a trace"},
		{header[:40], "truncated within its first line"},
		{`{"format":"redoubt-trace","version":2,"start":7}`, "of version 2"},
		{`{"format":"redoubt-trace","version":1,"start":7}`, "header is damaged"},
		{header + "\n{oops\n" + events, "line 2 is not an event"},
		{header + "\n{}\n" + events, `no "type"`},
		{header + "\n" + strings.Repeat("x", 2*MaxLine), "line 2 is not an event: it is longer"},
		{text + text, "line 13 follows the end"},
	} {
		if _, _, err := readAll(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q: got %v, want %q", c.text, err, c.want)
		}
	}
}

// An endless is a trace whose events repeat.
type endless struct{ rest, events string }

func newEndless(t testing.TB) *Reader {
	lines := strings.SplitAfter(sample(t), "\n")
	r, err := NewReader(&endless{lines[0], strings.Join(lines[1:11], "")})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (e *endless) Read(p []byte) (int, error) {
	if e.rest == "" {
		e.rest = e.events
	}
	n := copy(p, e.rest)
	e.rest = e.rest[n:]
	return n, nil
}

func TestReaderKeepsNothing(t *testing.T) {
	r := newEndless(t)
	heapAfter := func(events int) int64 {
		for range events {
			if _, err := r.Next(); err != nil {
				t.Fatal(err)
			}
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heapAfter(100)
	if growth := heapAfter(300_000) - before; growth > 100<<10 {
		t.Errorf("the heap grew by %d bytes", growth)
	}
	runtime.KeepAlive(r)
}

func TestEncodingDoesNotAllocate(t *testing.T) {
	r, room := newEndless(t), make([]byte, 0, 1024)
	for range 10 {
		e, _ := r.Next()
		if n := testing.AllocsPerRun(10, func() { e.AppendJSON(room) }); n != 0 {
			t.Errorf("%s: %v allocations", e.AppendText(nil), n)
		}
	}
}

func BenchmarkReader(b *testing.B) {
	b.ReportAllocs()
	for r := newEndless(b); b.Loop(); {
		if _, err := r.Next(); err != nil {
			b.Fatal(err)
		}
	}
}

func FuzzReader(f *testing.F) {
	text := sample(f)
	for _, seed := range []string{text, text[:len(text)/2], "\ufeff" + text, text + text, "{}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		lines, warning, _ := readAll(text)
		for _, line := range append(lines, warning) {
			if escape.Line(line) != line {
				t.Errorf("%q is not safe to print", line)
			}
		}
	})
}

// FuzzEvent holds the fast decoder and the encoder to package json.
func FuzzEvent(f *testing.F) {
	for line := range strings.Lines(sample(f)) {
		f.Add([]byte(strings.TrimSpace(line)))
	}
	for _, seed := range []string{
		`{"type":"exec","args":["\u001b[2J\n\\\"\u202e\udb40\udc01é"],"args":[]}`, `{"type":"exec","program":"\u001b\u009b\u202e\udb40\udc01é` + "\xff" + `"}`,
		`{"type":"x","pid":4294967297}`, `{"type":"x","time":01}`, `{"type":"x","time":-}`, `{"type":"x",}`, `{"type":"x","args":["a",]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		var fast, slow, again Event
		err := json.Unmarshal(line, &slow)
		if fast.decodePlain(line) && (err != nil || !cmp.Equal(slow, fast, cmpopts.EquateEmpty())) {
			t.Fatalf("package json says %v, and %s", err, cmp.Diff(slow, fast, cmpopts.EquateEmpty()))
		}
		written := slow.AppendJSON(nil)
		if body := string(bytes.TrimSuffix(written, []byte("\n"))); escape.Line(body) != body {
			t.Errorf("%q is not safe to print", body)
		}
		if err := json.Unmarshal(written, &again); err != nil || !bytes.Equal(again.AppendJSON(nil), written) || slow.Kind != End && again.Program != slow.Program {
			t.Errorf("%s is read back as %+v, %v", written, again, err)
		}
	})
}

func TestRules(t *testing.T) {
	for text, want := range map[string]Rule{
		"openat":                    {Mark: Denied, Syscall: "openat", Errno: unix.ENOSYS},
		"openat@3=EACCES":           {Mark: Denied, Syscall: "openat", Nth: 3, Errno: unix.EACCES},
		"ioctl:TCGETS@2=EOPNOTSUPP": {Mark: Denied, Syscall: "ioctl", Code: "TCGETS", Nth: 2, Errno: unix.EOPNOTSUPP},
		"prctl:15":                  {Mark: Faked, Syscall: "prctl", Code: "15"},
		"getuid=1000":               {Mark: Faked, Syscall: "getuid", Result: 1000},
	} {
		if got, err := ParseRule(want.Mark, text); got != want || got.String() != text || err != nil {
			t.Errorf("%s: got %#v, which prints as %s, and %v", text, got, got, err)
		}
	}
	for _, text := range []string{"read=1", "read=eperm"} {
		if got, err := ParseRule(Denied, text); got.Errno != unix.EPERM || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "=EPERM", "ioctl:", "read@", "read@0", "read@-1", "read=", "read=EFOO", "read=-1", "read=EPERM@2"} {
		for _, mark := range []Mark{Denied, Faked} {
			if got, err := ParseRule(mark, text); err == nil {
				t.Errorf("%q is taken as %#v", text, got)
			}
		}
	}
	for _, text := range []string{"read=0", "read=512", "read=ERESTARTSYS"} {
		if got, err := ParseRule(Denied, text); err == nil {
			t.Errorf("%q is taken as %#v", text, got)
		}
	}
}

package policy

import (
	"encoding/binary"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

var testOrigin = Origin{Home: "/home/u", Dir: "/work"}

func sampleFile(t testing.TB) string {
	text, err := os.ReadFile("testdata/version1.toml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func samplePolicy() Policy {
	return Policy{
		Files: Files{Read: []string{"/home/u/.cargo/registry"}, Write: []string{"/work/build"}, Hide: []Glob{"/**/*.pem", "/work/deploy/keys"}},
		Network: Network{
			Allow:   []HostRule{{Name: "pypi.org", Port: 443}, {Name: "pythonhosted.org", Wildcard: true, Port: 443}, {Name: "db.test", Port: 5432}},
			Pins:    []Pin{{"db.test", netip.MustParseAddr("127.0.0.1")}},
			Publish: []Port{{Host: 8000, Guest: 8000}},
			Secrets: []Secret{{"API_KEY", HostRule{Name: "api.example.com"}}},
		},
		Env:    []Variable{{Name: "CI", Value: "1"}, {Name: "EDITOR", Inherited: true}},
		Limits: Limits{Memory: 2 << 30, CPUs: 2, Tasks: 512, Timeout: 30 * time.Minute},
	}
}

func asUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestALooseFileMeansTheSameAsACleanOne(t *testing.T) {
	clean := sampleFile(t)
	with := func(pairs ...string) string {
		for i := 0; i < len(pairs); i += 2 {
			if !strings.Contains(clean, pairs[i]) {
				t.Fatalf("the sample has no %q", pairs[i])
			}
		}
		return strings.NewReplacer(pairs...).Replace(clean)
	}
	windows := with("\n", "\r\n")
	for name, text := range map[string]string{
		"clean":             clean,
		"Notepad":           "\ufeff" + windows,
		"PowerShell":        asUTF16(binary.LittleEndian, "\ufeff"+windows+"# é 🙂"),
		"big-endian":        asUTF16(binary.BigEndian, "\ufeff"+clean),
		"UTF-16, no mark":   asUTF16(binary.LittleEndian, clean),
		"carriage returns":  with("\n", "\r"),
		"no final newline":  strings.TrimSpace(clean),
		"no version":        with("version = 1", ""),
		"hosts":             with("pypi.org", " PyPI.ORG.", "db.test", "DB.Test.", "api.example.com", "API.example.com. ", "pythonhosted.org", "PythonHosted.org."),
		"whole paths":       with("~/", "/home/u/", `"build"`, `"/work/build"`, "deploy/", "/work/deploy/"),
		"untidy paths":      with("~/", "~//./", `"build"`, `"./x/../build/"`),
		"no brackets":       with(`["build"]`, `'build'`, "[8000]", `"8000"`),
		"lists on lines":    with(`", "`, "\", # why\n\t\"", `"]`, "\",\n]"),
		"units":             with(`"2G"`, `"2048 mib"`, `"30m"`, `"0.5H"`, "cpus = 2", `cpus = "2.0"`),
		"numbers for units": with(`"2G"`, "2_147_483_648", `"30m"`, "1800"),
	} {
		if got, err := Parse([]byte(text), testOrigin); err != nil || !reflect.DeepEqual(got, samplePolicy()) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAMistakeHasItsLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"\r\n\r\nallow_hosts = []":             `line 3: unknown key "allow_hosts"; the nearest is "allow-host"`,
		"Memory = 1":                           `the nearest is "memory"`,
		"wirte = []":                           `the nearest is "write"`,
		"mem = 1":                              `the nearest is "memory"`,
		"allow = []":                           `the nearest is "allow-host"`,
		"limits.timeout = 1":                   `unknown key "limits.timeout"; the nearest is "timeout"`,
		"\"\\u001b[2J\" = 1":                   `unknown key "\x1b[2J"`,
		"#\n[network]":                         `line 2: a policy has no tables such as "network"`,
		"hide = []\nhide = []":                 "line 2: hide is on line 1 already",
		"version = 1\nversion = 1":             "line 2: version is on line 1 already",
		"new = 1\nversion = 2":                 `line 2: version is "2", and this redoubt reads version 1`,
		"allow-host = [\n'a',\n'https://b']":   `line 3: allow-host: host "https://b": it is a URL`,
		"read = [['a']]":                       "read takes a list of strings",
		"env = {A = 'b'}":                      "env takes a list of strings",
		"pids = [1]":                           "pids takes one number or string",
		"read = ['']":                          "it is empty",
		"read = ['~other/x']":                  "only ~ and ~/ are understood",
		"env = 'A = b'":                        "no spaces around the name",
		"memory = 512":                         "that is 512 bytes",
		"memory = '1,5G'":                      "use a size such as",
		"memory = '99999999T'":                 "use a size such as",
		"\nmemory = 512M":                      `line 2: this is not TOML`,
		"timeout = 10m":                        `put text in quotes`,
		"read = [“a”]":                         "use straight quotes",
		"\n\nread = ['a'":                      "line 3: this is not TOML",
		"cpus =\u00a01":                        "the invisible character U+00A0",
		"cpus = nan":                           "use a number of processors",
		"cpus = 0":                             "use a number of processors",
		"pids = -1":                            "use a whole number",
		"timeout = 0":                          "use a time above 0",
		"timeout = '1 30s'":                    "use a time above 0",
		"\nhide = 'caf\xe9'":                   "line 2: this is not Unicode text",
		"\xff\xfea":                            "half a character",
		"read = " + strings.Repeat("[", 1<<19): "nested more than",
		"#" + strings.Repeat(" ", maxFile):     "larger than 1MiB",
		"env = [" + strings.Repeat("'a',", maxRules+1) + "]": "more than 4096 rules",
		strings.Repeat("a.", 1<<18) + "a = 1":                "unknown key",
	} {
		if _, err := Parse([]byte(text), testOrigin); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestAnErrorDoesNotRepeatASecret(t *testing.T) {
	for _, text := range []string{"secret = 'KEY=dummy/value'", "secret = 'dummy'", "env = 'A B=dummy'"} {
		if _, err := Parse([]byte(text), testOrigin); err == nil || strings.Contains(err.Error(), "dummy") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestPathsNeedTheirOrigin(t *testing.T) {
	for _, text := range []string{"read = 'a'", "write = '~'", "hide = 'a/b'", "hide = '~/a'"} {
		if p, err := Parse([]byte(text), Origin{}); err == nil {
			t.Errorf("%s gave %+v", text, p.Files)
		}
	}
}

func TestLoadNamesTheFile(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{
		"/dev/zero": "it is larger than 1MiB", dir: "is a directory", filepath.Join(dir, "none"): "no such file or directory",
	} {
		if _, err := Load(path, testOrigin); err == nil || err.Error() != "policy "+path+": "+want {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestLaterRulesComeOnTop(t *testing.T) {
	p, want := samplePolicy(), samplePolicy()
	later, err := Parse([]byte("hide = 'x'\nenv = ['CI=2', 'UNSET']\npids = 1000"), testOrigin)
	if err != nil {
		t.Fatal(err)
	}
	p.Add(later)
	want.Files.Hide, want.Limits.Tasks, want.Env = append(want.Files.Hide, "/**/x"), 1000, p.Env
	if !reflect.DeepEqual(p, want) {
		t.Errorf("got %+v", p)
	}
	env := p.Environment(func(name string) (string, bool) { return "vi", name == "EDITOR" })
	if got := strings.Join(env, " "); got != "EDITOR=vi CI=2" {
		t.Errorf("the environment is %s", got)
	}
}

func TestRulesThatCannotAllHoldAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"secret = 'KEY=a.test'\npublish = [80, '80:80', '81:80/udp']": "",
		"secret = 'KEY=a.test'\nenv = 'KEY'":                          "both a secret and in env",
		"secret = 'KEY=sk-Dummy'":                                     "what follows = is its value",
		"publish = ['81:80', '82:80']":                                "both 81:80 and 82:80",
		"publish = [80, '80:81']":                                     "both 80 and 80:81",
	} {
		p, err := Parse([]byte(text), testOrigin)
		if err == nil {
			err = p.Check(func(string) string { return "sk-Dummy" })
		}
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "ummy")) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzPolicyFile(f *testing.F) {
	f.Add([]byte(sampleFile(f)))
	f.Add([]byte(asUTF16(binary.LittleEndian, "\ufeffread = ['~']\r\n")))
	f.Add([]byte("[[a.b]]\nenv = {a = [1979-05-27, true]}\n'''"))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := Parse(data, testOrigin)
		if err != nil {
			if text := err.Error(); len(text) > 1000 || escape.Line(text) != text {
				t.Errorf("the error is not fit to print: %q", text)
			}
			return
		}
		for _, path := range append(p.Files.Read, p.Files.Write...) {
			if !filepath.IsAbs(path) || filepath.Clean(path) != path {
				t.Errorf("the path %q is not clean and absolute", path)
			}
		}
		if l := p.Limits; l.Memory < 0 || !(l.CPUs >= 0) || l.Tasks < 0 || l.Timeout < 0 {
			t.Errorf("the limits are %+v", l)
		}
		if again, err := Parse(append([]byte("\ufeff"), data...), testOrigin); utf16Order(data) == nil && len(data) < maxFile-3 && !reflect.DeepEqual(p, again) {
			t.Errorf("with a byte order mark it is %+v, %v", again, err)
		}
	})
}

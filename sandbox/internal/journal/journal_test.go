package journal

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
)

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "log")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestALogOfVersion1IsContinuedInTheSameForm(t *testing.T) {
	sample, err := os.ReadFile("testdata/version1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	const torn = `{"version":1,"ti`
	path := fileWith(t, string(sample)+torn)
	file, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	log := NewLog(file, "one")
	for line := range strings.Lines(string(sample)) {
		var e Entry
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatal(err)
		} else if err := log.Write(e); err != nil {
			t.Fatal(err)
		}
	}
	got, _ := os.ReadFile(path)
	varying := regexp.MustCompile(`"time":"[-0-9T:.]+Z","run":"\w{12}"`)
	if diff := cmp.Diff(varying.ReplaceAllString(string(sample)+torn+"\n"+string(sample), ""), varying.ReplaceAllString(string(got), "")); diff != "" {
		t.Error(diff)
	}
}

func TestAnotherFileIsLeftAlone(t *testing.T) {
	for text, want := range map[string]string{`{"version":2,"time":""}`: "it has version 2", "alias ls=ls": "something else", `{"version":1}`: "something else"} {
		path := fileWith(t, text)
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
		if now, _ := os.ReadFile(path); string(now) != text {
			t.Errorf("%s became %s", text, now)
		}
	}
}

func TestADenialNamesItsFlag(t *testing.T) {
	hostile := audit.TextOf("/a/$(x)\x1b[2J\u202e\xff\\'/.env")
	for want, e := range map[string]audit.Event{
		"/a/.env; it may hold credentials; --read /a/.env would allow it":                                      {Kind: audit.File, Op: "lookup", Path: "/a/.env", Denied: audit.Credential},
		"a change to '/a b'; --write '/a b' would allow it":                                                    {Kind: audit.File, Op: "write", Path: "/a b", Denied: audit.ReadOnly},
		"a change to /a/new; --write /a would allow it":                                                        {Kind: audit.File, Op: "create", Path: "/a/new", Denied: audit.ReadOnly},
		"the name '*'; that is not a host's name":                                                              {Kind: audit.Lookup, Host: "*", Denied: audit.NotAllowed},
		"the name 10.0.0.1; that is not a host's name":                                                         {Kind: audit.Lookup, Host: "10.0.0.1", Denied: audit.NotAllowed},
		"a connection to 0.0.0.0/0:1; that is not a host's name":                                               {Kind: audit.Connection, Host: "0.0.0.0/0", Address: "192.0.2.1:1", Denied: audit.ServerName},
		"a connection to 224.0.0.251:5353; multicast is not carried":                                           {Kind: audit.Connection, Address: "224.0.0.251:5353", Denied: audit.NotAllowed},
		`$'/a/$(x)\x1b[2J\u202e\xff\\\x27/.env'; a --hide rule covers it`:                                      {Kind: audit.File, Op: "open", Path: hostile, Denied: audit.Hidden},
		"the name a.test; --allow-host a.test would allow it":                                                  {Kind: audit.Lookup, Host: "a.test", Denied: audit.NotAllowed},
		"a connection to a.test:22; --allow-host a.test:22 would allow it":                                     {Kind: audit.Connection, Host: "a.test", Address: "192.0.2.1:22", Denied: audit.NotAllowed},
		"a connection to '[::1]:22'; --allow-host '[::1]:22' would allow it":                                   {Kind: audit.Connection, Address: "[::1]:22", Denied: audit.NotAllowed},
		"the secret KEY to a.test; only if that host is to have the value, --secret KEY=a.test would allow it": {Kind: audit.Secret, Variable: "KEY", Host: "a.test", Denied: audit.NotAllowed},
		"a connection to a:1; its address is not public; --add-host a:10.0.0.1 would allow it":                 {Kind: audit.Connection, Host: "a", Address: "10.0.0.1:1", Denied: audit.PrivateAddress},
	} {
		var s Summary
		s.Add(e)
		if got := s.Lines(false); len(got) != 1 || got[0] != "denied "+want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnOrdinaryRunHasNoSummary(t *testing.T) {
	var s Summary
	s.Add(audit.Event{Kind: audit.File, Op: "create", Path: "/a"})
	s.Add(audit.Event{Kind: audit.File, Op: "lookup", Path: "/etc/pip.conf", Denied: audit.Credential})
	s.Add(audit.Event{Kind: audit.File, Op: "mkdir", Path: "/a/__pycache__", Denied: audit.ReadOnly})
	if quiet, failed := s.Lines(false), s.Lines(true); len(quiet) != 0 || len(failed) != 2 {
		t.Errorf("got %q, and after a failure %q", quiet, failed)
	}
}

func TestAFloodIsCountedAndHidesNoOtherKind(t *testing.T) {
	var s Summary
	for i := range 10_000 {
		s.Add(audit.Event{Kind: audit.File, Op: "open", Path: audit.Text(fmt.Sprint(i%5000, strings.Repeat("x", 300))), Denied: audit.Hidden})
	}
	s.Add(audit.Event{Kind: audit.Lookup, Host: "a.test", Denied: audit.NotAllowed})
	lines := s.Lines(false)
	if len(lines) != 7 || len(s.kept) != 6 || len(lines[0]) > 300 || !strings.Contains(lines[0], "(2 times)") ||
		!strings.Contains(lines[5], "a.test") || !strings.HasPrefix(lines[6], "denied 9990 more") {
		t.Errorf("got %q", lines)
	}
}

package main

import (
	"regexp"
	"runtime/debug"
	"testing"
)

func TestTheCommitIsFoundHoweverItWasBuilt(t *testing.T) {
	const hash = "0123456789abcdef0123456789abcdef01234567"
	clone := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: hash}, {Key: "vcs.modified", Value: modified}}
	}
	for _, c := range []struct {
		version  string
		settings []debug.BuildSetting
		want     string
	}{
		{"v1.0.0", clone("false"), hash},
		{"v1.0.0+dirty", clone("true"), hash + "-dirty"},
		{"v0.0.0-20260102030405-0123456789ab", nil, hash[:12]},
		{"v1.0.1-0.20260102030405-0123456789ab", nil, hash[:12]},
		{"v1.0.0-rc.1", nil, "v1.0.0-rc.1"},
		{"(devel)", nil, "unknown"},
		{"", nil, "unknown"},
	} {
		if got := originOf(&debug.BuildInfo{Main: debug.Module{Version: c.version}, Settings: c.settings}).commit; got != c.want {
			t.Errorf("%q with %v: got %q, want %q", c.version, c.settings, got, c.want)
		}
	}
}

func TestTheVersionHasTheLinesThatEnginesRead(t *testing.T) {
	text, status, _ := typed("-version")
	if status != 0 || !regexp.MustCompile(`^redoubt version \S+\nspec: 1\.\S+\ncommit: \S+\ngo: go1\..*\n$`).MatchString(text) {
		t.Errorf("got %d and:\n%s", status, text)
	}
}

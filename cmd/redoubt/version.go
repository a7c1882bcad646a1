package main

import (
	"cmp"
	"regexp"
	"runtime/debug"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// An origin is what the go command recorded of a binary's source.
type origin struct {
	version, commit, goRelease string
	time                       time.Time // the commit's, or zero
}

func ownOrigin() origin {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = new(debug.BuildInfo)
	}
	return originOf(build)
}

func originOf(build *debug.BuildInfo) origin {
	o := origin{version: cmp.Or(build.Main.Version, "(unknown)"), commit: "unknown", goRelease: build.GoVersion}
	settings := map[string]string{}
	for _, s := range build.Settings {
		settings[s.Key] = s.Value
	}
	switch {
	case settings["vcs.revision"] != "":
		o.commit = settings["vcs.revision"]
		o.time, _ = time.Parse(time.RFC3339, settings["vcs.time"])
		if settings["vcs.modified"] == "true" {
			o.commit += "-dirty"
		}
	case strings.HasPrefix(o.version, "v"):
		// go install records only the version. That ends in the commit's time and hash, or is its tag.
		o.commit = o.version
		if pseudo := regexp.MustCompile(`[-.](\d{14})-([0-9a-f]{12})$`).FindStringSubmatch(o.version); pseudo != nil {
			o.time, _ = time.Parse("20060102150405", pseudo[1])
			o.commit = pseudo[2]
		}
	}
	return o
}

// String follows "redoubt version". Engines read the lines by runc's prefixes, and
// Docker takes any line that has the word "version" for the first.
func (o origin) String() string {
	return o.version + "\nspec: " + specs.Version + "\ncommit: " + o.commit + "\ngo: " + o.goRelease
}

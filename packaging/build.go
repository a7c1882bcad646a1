package main

import (
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const mainPackage = "./cmd/redoubt"

// goEnvironment overrides the settings that change a binary. The go command takes
// an empty variable to be unset, so GOFLAGS names a default.
var goEnvironment = []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64", "GOAMD64=v1", "GOFLAGS=-mod=readonly", "GOWORK=off", "GOFIPS140=off"}

// A release is a binary, and what the go command recorded in it.
type release struct {
	binary  string
	version string // without its v
	commit  string
	time    time.Time // the commit's, which every packaged file gets
}

func build(scratch string) (release, error) {
	r := release{binary: filepath.Join(scratch, "redoubt")}
	// Stack traces and profiles need neither the symbol table nor DWARF.
	if _, err := output("go", "build", "-trimpath", "-buildvcs=true", "-ldflags=-s -w", "-o", r.binary, mainPackage); err != nil {
		return r, err
	}
	info, err := buildinfo.ReadFile(r.binary)
	if err != nil {
		return r, err
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	var versioned bool
	r.version, versioned = strings.CutPrefix(info.Main.Version, "v")
	r.commit = settings["vcs.revision"]
	switch {
	case !versioned || r.commit == "":
		return r, errors.New("the go command found no commit to name the packages for; build in a git clone, not in an export or a linked worktree")
	case settings["GOEXPERIMENT"] != "":
		return r, fmt.Errorf("GOEXPERIMENT is %s, which changes the binary; unset it", settings["GOEXPERIMENT"])
	case settings["vcs.modified"] == "true":
		fmt.Fprintln(os.Stderr, "packaging: the checkout has changes that are not committed, so nobody can reproduce these packages")
	}
	r.time, err = time.Parse(time.RFC3339, settings["vcs.time"])
	return r, err
}

// output runs a program and returns what it prints.
func output(program string, args ...string) ([]byte, error) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), goEnvironment...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return out, nil
}

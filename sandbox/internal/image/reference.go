package image

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A reference names an image in a registry, or else in a file or a folder.
type reference struct {
	// name is the same for every spelling, and is one of them.
	name string

	remote    *remoteName
	path, tag string
}

// parseReference takes a relative path to start in dir.
func parseReference(text, dir string) (reference, error) {
	for _, prefix := range []string{"oci:", "oci-archive:", "docker-archive:", "dir:"} {
		if rest, ok := strings.CutPrefix(text, prefix); ok {
			return parseLocal(rest, dir)
		}
	}
	if first, _, _ := strings.Cut(text, "/"); text != "" && (first == "" || first == "." || first == "..") {
		return parseLocal(text, dir)
	}
	remote, err := parseRemote(strings.TrimPrefix(text, "docker://"))
	if err != nil {
		return reference{}, fmt.Errorf("%w; use [HOST/]NAME[:TAG or @DIGEST] in lower case, or a path that starts with ./ or /", err)
	}
	return reference{name: remote.String(), remote: &remote}, nil
}

// parseLocal takes PATH[:TAG]. Both may have colons, so the path is the longest that exists.
func parseLocal(text, dir string) (reference, error) {
	if text == "" || text[0] == ':' {
		return reference{}, errors.New("the path is empty")
	}
	prefix := ""
	if !filepath.IsAbs(text) {
		dir, err := filepath.Abs(dir)
		if err != nil {
			return reference{}, fmt.Errorf("find the current folder: %w", err)
		}
		prefix = dir + "/"
	}
	end := len(text)
	for {
		colon := strings.LastIndexByte(text[:end], ':')
		if _, err := os.Stat(prefix + text[:end]); err == nil || colon < 0 {
			break
		}
		end = colon
	}
	// To clean the path would be to skip a symlink before "..". The stamp tells such twins apart.
	ref := reference{path: prefix + text[:end], tag: strings.TrimPrefix(text[end:], ":")}
	if ref.name = filepath.Clean(ref.path); ref.tag != "" {
		ref.name += ":" + ref.tag
	}
	return ref, nil
}

// unrepeatable is the stamp of a pipe.
const unrepeatable = "unrepeatable"

// stamp differs after any change to what a local reference leads to. All else in a
// layout is named by its contents.
func (r reference) stamp() (string, error) {
	if r.remote != nil {
		return "", nil
	}
	var st unix.Stat_t
	if err := unix.Stat(r.path, &st); err == unix.ENOENT {
		return "", fmt.Errorf("%w: %s does not exist", ErrNotFound, filepath.Clean(r.path))
	} else if err != nil {
		return "", fmt.Errorf("%s: %w", filepath.Clean(r.path), err)
	}
	spell := func() string { return fmt.Sprint(st.Dev, st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano(), ";") }
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return spell(), nil
	case unix.S_IFDIR:
		stamp := ""
		for _, catalogue := range []string{indexName, savedName} {
			if unix.Stat(r.path+"/"+catalogue, &st) == nil {
				stamp += spell()
			}
		}
		return stamp, nil
	}
	return unrepeatable, nil
}

// holdsImages reports whether a local reference leads to a file, or to a folder that has a catalogue.
func (r reference) holdsImages() bool {
	stamp, _ := r.stamp()
	return stamp != ""
}

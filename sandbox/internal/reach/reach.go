// Package reach says whether a guest could change what a host path leads to. It is
// not an API.
//
// Paths are compared as places within their filesystems, so another mount of the
// same folder is no way round.
package reach

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/policy"
)

// maxLinks is Linux's bound on the symlinks in one path.
const maxLinks = 40

// A place is a path from the root of a filesystem.
type place struct {
	major, minor int
	path         string
}

// A tree is a place beneath which a guest can write, and the host path that opened it.
type tree struct {
	place
	via string
}

// Writable is the files that a guest can change.
type Writable struct {
	mounts []*mountinfo.Info
	trees  []tree
}

// Survey takes the absolute paths beneath which a guest can write.
func Survey(paths []string) (w *Writable, err error) {
	if w = new(Writable); len(paths) == 0 {
		return w, nil
	}
	if w.mounts, err = mountinfo.GetMounts(nil); err != nil {
		return nil, fmt.Errorf("list the host's mounts: %w", err)
	}
	for _, path := range paths {
		real := resolve(path, func(string, bool) {})
		w.trees = append(w.trees, tree{w.locate(real), path})
		for _, m := range w.mounts {
			if policy.Within(m.Mountpoint, real) {
				w.trees = append(w.trees, tree{place{m.Major, m.Minor, m.Root}, path})
			}
		}
	}
	return w, nil
}

// locate takes a path that has no symlinks, and need not exist.
func (w *Writable) locate(path string) place {
	var stat unix.Statx_t
	for existing := path; ; existing = filepath.Dir(existing) {
		if unix.Statx(unix.AT_FDCWD, existing, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_MNT_ID, &stat) == nil || existing == "/" {
			break
		}
	}
	for _, m := range w.mounts {
		if uint64(m.ID) == stat.Mnt_id && policy.Within(path, m.Mountpoint) {
			return place{m.Major, m.Minor, filepath.Join(m.Root, strings.TrimPrefix(path, m.Mountpoint))}
		}
	}
	return place{path: path} // The mount that holds a chroot is not listed.
}

// covering returns the path by which a guest can write a file, or "".
func (w *Writable) covering(real string) string {
	at := w.locate(real)
	for _, t := range w.trees {
		if t.major == at.major && t.minor == at.minor && policy.Within(at.path, t.path) {
			return t.via
		}
	}
	return ""
}

// resolve follows an absolute path as Linux does, as far as it exists. It calls visit with
// each folder in which it looks a name up, and whether that name is a symlink.
func resolve(path string, visit func(folder string, link bool)) string {
	real, links := "/", 0
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(real, name)
		if name == "" || name == "." || name == ".." {
			real = next
			continue
		}
		target, err := os.Readlink(next)
		visit(real, err == nil)
		if err != nil || links == maxLinks {
			real = next
			continue
		}
		links++
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			real = "/"
		}
	}
	return real
}

// Check fails if a guest could change a file, or make its path lead to another. The
// file need not exist.
func (w *Writable) Check(path string) error {
	if len(w.trees) == 0 {
		return nil
	}
	if !filepath.IsAbs(path) {
		dir, err := unix.Getwd()
		if err != nil {
			return fmt.Errorf("find the current folder: %w", err)
		}
		path = dir + "/" + path // To clean it would be to skip a symlink before "..".
	}
	var through string
	real := resolve(path, func(folder string, _ bool) {
		if through == "" {
			through = w.covering(folder)
		}
	})
	if via := w.covering(real); via != "" {
		return fmt.Errorf("the guest could change it, as it can write to %s; keep it outside", via)
	} else if through != "" {
		return fmt.Errorf("the guest could put another file in its place, as the path leads through %s; name it by a path that stays outside", through)
	}
	var stat unix.Stat_t
	if unix.Stat(real, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Nlink < 2 {
		return nil
	}
	at := w.locate(real)
	for _, t := range w.trees {
		if t.major == at.major && t.minor == at.minor {
			return fmt.Errorf("it has other hard links, and one may be in %s, where the guest can write; use a copy", t.via)
		}
	}
	return nil
}

// CheckLinks fails if an absolute path follows a symlink that a guest could have made.
func (w *Writable) CheckLinks(path string) (err error) {
	if len(w.trees) == 0 {
		return nil
	}
	real := resolve(path, func(folder string, link bool) {
		if link && err == nil && w.covering(folder) != "" {
			err = fmt.Errorf("it follows a symlink in %s, which a guest could have made", folder)
		}
	})
	if err != nil {
		return fmt.Errorf("%w; if you mean %s, name that", err, real)
	}
	return nil
}

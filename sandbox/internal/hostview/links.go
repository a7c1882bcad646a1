package hostview

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is how many symlinks Linux follows in one path.
const maxLinks = 40

// A link is a symlink that a path leads through.
type link struct {
	at   string // its own path, which leads through no other
	rest string // what was left to resolve after it
}

// resolve follows the symlinks in a clean, absolute path. With an error, the result
// has the names that could not be looked up as they were spelled.
func resolve(path string) (real string, links []link, err error) { return resolveIn("", path) }

// resolveIn is resolve with a host folder for the root, out of which nothing leads.
func resolveIn(root, path string) (real string, links []link, err error) {
	real = "/"
	for name, rest := "", path; rest != ""; {
		name, rest, _ = strings.Cut(rest, "/")
		if real = filepath.Join(real, name); name == "" || name == "." || name == ".." {
			continue
		}
		target, err := os.Readlink(root + real)
		if err != nil {
			if errno := err.(*os.PathError).Err; errno != unix.EINVAL {
				return filepath.Join(real, rest), links, errno
			}
			continue
		}
		if links = append(links, link{real, rest}); len(links) > maxLinks {
			return path, nil, unix.ELOOP
		}
		if real, rest = filepath.Dir(real), strings.TrimSuffix(target+"/"+rest, "/"); filepath.IsAbs(target) {
			real = "/"
		}
	}
	return real, links, nil
}

// spellings returns a path, and each other that it turns into as its symlinks are
// followed. A rule for all of them also keeps those links from being replaced.
func spellings(path string) []string {
	real, links, _ := resolve(path)
	paths := []string{real}
	for _, l := range links {
		paths = append(paths, filepath.Join(l.at, l.rest))
	}
	return paths
}

// chosenByLinks returns the part of real that is not just as it was typed.
func chosenByLinks(typed, real string) string {
	for real != "/" && filepath.Base(typed) == filepath.Base(real) {
		typed, real = filepath.Dir(typed), filepath.Dir(real)
	}
	return real
}

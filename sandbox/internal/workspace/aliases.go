package workspace

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// searchLimit bounds the names read in one place, so that a review does not take longer
// in a larger tree.
const searchLimit = 2000

// aliases are the ordinary paths at which the host keeps settings, as when .git/hooks/pre-commit
// is a symlink to scripts/check. Both maps go from folded absolute paths to a reason.
type aliases struct {
	targets map[string]string
	ways    map[string]string // folders on the way to them
}

// aliased gives the reason to hold back a file of some mode at a path, if there is one.
func (a *aliases) aliased(path string, mode ledger.Mode) string {
	if len(a.targets) == 0 {
		return ""
	}
	path = fold(path)
	if reason := a.ways[path]; reason != "" && mode.IsSymlink() {
		return reason
	}
	for ; path != ""; path, _ = ledger.Split(path) {
		if reason := a.targets[path]; reason != "" {
			return reason
		}
	}
	return ""
}

// findAliases looks at the settings in each folder above a change, and at the user's own.
func (h *holds) findAliases() {
	h.targets, h.ways = map[string]string{}, map[string]string{}
	h.searchHome()
	for dir, at := range h.folders {
		if at.held != "" || at.repository != "" {
			continue
		}
		h.searchRepository(dir)
		if !policy.Within(dir, h.Folder) {
			continue
		}
		entries := readSome(dir)
		var names []string
		for _, e := range entries {
			names = append(names, e.Name())
		}
		if len(entries) == searchLimit {
			names = append(names, h.spelling...)
		}
		for _, name := range names {
			if reason := h.byName(name); reason != "" {
				h.search(dir+"/"+name, reason)
			}
		}
	}
}

// searchHome follows the links that a folder of dot-files has in the home folder.
func (h *holds) searchHome() {
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		return
	}
	for _, dir := range [...]string{home, home + "/.config"} {
		for _, e := range readSome(dir) {
			name, _, _ := strings.Cut((dir + "/" + e.Name())[len(home)+1:], "/")
			if reason := h.byName(name); reason != "" && e.Type() == fs.ModeSymlink {
				h.search(dir+"/"+e.Name(), reason)
			}
		}
	}
}

func readSome(dir string) []fs.DirEntry {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := f.ReadDir(searchLimit)
	return entries
}

// search notes where a path of settings leads, and where the symlinks beneath it do.
func (h *holds) search(path, kind string) {
	reason := kind + ", by way of " + escape.Line(strings.TrimPrefix(path, h.Folder+"/"))
	budget := searchLimit
	for pending := []string{path}; len(pending) > 0 && budget > 0; pending = pending[1:] {
		real := h.resolve(pending[0], reason)
		if policy.Within(h.Folder, real) || real == "/" {
			continue // A link to the project itself does not make settings of it all.
		}
		h.targets[fold(real)] = reason
		for _, e := range readSome(real) {
			if budget--; e.IsDir() || e.Type() == fs.ModeSymlink {
				pending = append(pending, real+"/"+e.Name())
			}
		}
	}
}

// resolve follows a path as far as the host has it, and notes each name on the way.
func (h *holds) resolve(path, reason string) string {
	at, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(at, rest[0])
		rest, h.ways[fold(next)] = rest[1:], reason
		target, err := os.Readlink(next)
		if err != nil || links == 40 {
			at = next
			continue
		}
		if policy.Within(next, h.Folder) {
			h.targets[fold(next)] = reason
		}
		if links++; filepath.IsAbs(target) {
			at = "/"
		}
		rest = slices.Concat(strings.Split(target, "/"), rest)
	}
	return at
}

// searchRepository notes the hooks and the settings of the repository whose working tree is dir.
func (h *holds) searchRepository(dir string) {
	git := dir + "/.git"
	if !exists(git) {
		return
	}
	// A linked working tree has a file that names its directory, which names the common one.
	from := func(base, path string) string {
		if path = strings.TrimSpace(path); filepath.IsAbs(path) {
			return path
		} else if rest, ok := strings.CutPrefix(path, "~/"); ok {
			return os.Getenv("HOME") + "/" + rest
		}
		return base + "/" + path
	}
	if named, ok := strings.CutPrefix(readSmall(git), "gitdir:"); ok {
		git = from(dir, named)
	}
	if common := readSmall(git + "/commondir"); common != "" {
		git = from(git, common)
	}
	h.search(git+"/hooks", heldGit)
	const maxIncludes = 16
	configs := []string{git + "/config", from(dir, "~/.gitconfig"), from(dir, cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config")+"/git/config")}
	for read := 0; len(configs) > 0 && read < maxIncludes; configs, read = configs[1:], read+1 {
		h.search(configs[0], heldGit)
		for line := range strings.Lines(readSmall(configs[0])) {
			switch key, value := gitSetting(line); key {
			case "hookspath", "fsmonitor":
				h.search(from(dir, value), heldGit)
			case "path":
				configs = append(configs, from(filepath.Dir(configs[0]), value))
			}
		}
	}
}

// gitSetting reads a line of git's settings, which may start with a section and end in a comment.
func gitSetting(line string) (key, value string) {
	if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
		_, line, _ = strings.Cut(line, "]")
	}
	key, rest, _ := strings.Cut(line, "=")
	var plain []byte
	for i, quoted := 0, false; i < len(rest) && (quoted || rest[i] != '#' && rest[i] != ';'); i++ {
		if rest[i] == '"' {
			quoted = !quoted
			continue
		} else if rest[i] == '\\' && i+1 < len(rest) {
			i++
		}
		plain = append(plain, rest[i])
	}
	return strings.ToLower(strings.TrimSpace(key)), string(plain)
}

// readSmall returns the start of a regular file, or nothing.
func readSmall(path string) string {
	f, err := regular(unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0))
	if err != nil {
		return ""
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, 1<<20))
	return string(text)
}

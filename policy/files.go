package policy

import (
	"path"
	"slices"
	"strings"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
)

// Files is what a user asks for. Its paths are the host's, clean and absolute.
type Files struct {
	Read, Write []string
	Hide        []Glob

	// Reserved is what Redoubt itself relies on in this run, such as its state and
	// the audit log. The launcher fills it in, and no rule can show it.
	Reserved []string
}

// FileRules is what the gofer keeps from a guest in one export. Its paths are the
// host's, and lead through no symlink unless they mean the link itself.
type FileRules struct {
	Hide     []Glob
	Reserved []string

	// Private paths are credentials, whatever their names.
	Private []string

	// Credentials hides the usual names of credentials at any depth, and the host's sockets.
	Credentials bool

	// Covered paths have exports of their own, mounted on this one. Here each can only
	// be looked up, as can the folders on the way to it, even hidden ones.
	Covered []string

	// Shown paths are not credentials, whatever their names, unless their folders are.
	Shown []string

	// FoldCase is for a filesystem that may ignore the case of letters.
	FoldCase bool
}

// Empty reports whether the rules allow everything.
func (r FileRules) Empty() bool {
	return !r.Credentials && len(r.Hide)+len(r.Reserved)+len(r.Private)+len(r.Covered) == 0
}

// Judge returns the Place of a clean, absolute path.
func (r FileRules) Judge(hostPath string, isDir bool) Place {
	if r.Empty() {
		return Place{}
	}
	p := Place{hiding: true, credentials: r.Credentials, foldCase: r.FoldCase}
	for _, glob := range r.Hide {
		p.live = append(p.live, cursor{newRule(glob, audit.Hidden), 0})
	}
	for _, list := range [...]struct {
		paths  []string
		reason audit.Reason
	}{{r.Reserved, audit.Reserved}, {r.Private, audit.Credential}, {r.Covered, audit.Covered}} {
		for _, at := range list.paths {
			if Within(at, hostPath) || Within(hostPath, at) {
				p.live = append(p.live, cursor{newRule(Literal(at), list.reason), 0})
			}
		}
	}
	for _, at := range r.Shown {
		shown := newRule(Literal(at), audit.Credential)
		shown.shows = true
		p.live = append(p.live, cursor{shown, 0})
	}
	return p.Walk(strings.TrimPrefix(hostPath, "/"), isDir)
}

// Top returns the Place of an export's top. That was asked for by name, so it is
// shown even if it is a credential.
func (r FileRules) Top(hostPath string) Place {
	p := r.Judge(hostPath, true)
	if p.denied == audit.Credential {
		p.show()
	}
	return p
}

// Spelled returns the paths beneath a folder that the rules spell out, and why each is
// hidden. What those lead to can be hidden under its other names too, with no search.
func (r FileRules) Spelled(folder string) map[string]audit.Reason {
	paths := map[string]audit.Reason{}
	add := func(at string, reason audit.Reason) {
		if at != folder && Within(at, folder) {
			paths[at] = reason
		}
	}
	for _, at := range r.Private {
		if !slices.Contains(r.Shown, at) {
			add(at, audit.Credential)
		}
	}
	for _, glob := range r.Hide {
		if rest, anywhere := strings.CutPrefix(string(glob), "/**/"); anywhere {
			glob = Glob(path.Join(string(Literal(folder)), rest))
		}
		if at, rest := glob.Split(); rest == "" {
			add(at, audit.Hidden)
		}
	}
	return paths
}

// Within reports whether a path is folder, or lies beneath it. Both are clean.
func Within(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && (rest == "" || rest[0] == '/' || folder == "/")
}

package policy

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
)

// A Place is what FileRules say of one path, and how far each rule has got towards
// a match beneath it. It depends on names alone, so it holds for a file that does
// not exist yet. The zero value allows everything.
type Place struct {
	live  []cursor // never changed once it is shared
	trail string   // the last names, if they are the first of a credential's

	denied   audit.Reason
	onTheWay audit.Reason // of a rule that spells its name out, and goes on
	passage  bool         // it is covered, or on the way to a path that is

	hiding, credentials, foldCase bool

	named bool // it is in a credential that was asked for
}

type rule struct {
	steps  []step
	reason audit.Reason
	shows  bool // it lifts that reason
}

// A step matches one name, unless its text is anyFolders. That is never the last.
type step struct {
	text    string
	literal bool
}

// A cursor is a rule whose steps before next have matched.
type cursor struct {
	*rule
	next int
}

func newRule(glob Glob, reason audit.Reason) *rule {
	r := &rule{reason: reason}
	for pattern := range strings.SplitSeq(strings.TrimPrefix(string(glob), "/"), "/") {
		if name, literal := literalName(pattern); literal {
			r.steps = append(r.steps, step{name, true})
		} else {
			r.steps = append(r.steps, step{pattern, false})
		}
	}
	return r
}

func (s step) matches(name string, foldCase bool) bool {
	if s.literal {
		return s.text == name || foldCase && strings.EqualFold(s.text, name)
	}
	matched, _ := path.Match(s.text, name) // ParseGlob has checked it.
	if !matched && foldCase {
		matched, _ = path.Match(folded(s.text), folded(name))
	}
	return matched
}

// Denied is why the file cannot be read or changed, or "" if it can.
func (p Place) Denied() audit.Reason { return p.denied }

// Visible reports whether the file can be looked up and listed.
func (p Place) Visible() bool { return p.denied == "" || p.passage }

// Passage reports whether the path is, or leads to, the mount point of another export.
func (p Place) Passage() bool { return p.passage }

// OnTheWay returns the reason of a hidden path that is spelled through this one, or "". A
// symlink here would lead the host's own use of that path to where the guest can reach.
func (p Place) OnTheWay() audit.Reason { return p.onTheWay }

// Denying returns p hidden, with all beneath it, for a reason that is not in its name.
func (p Place) Denying(reason audit.Reason) Place {
	p.deny(reason)
	return p
}

// Walk is Enter for each name of a relative path, which may be empty.
func (p Place) Walk(names string, isDir bool) Place {
	for name := ""; names != "" && p.hiding; {
		name, names, _ = strings.Cut(names, "/")
		p = p.Enter(name, isDir || names != "")
	}
	return p
}

// Enter returns the Place of a name in the folder at p.
func (p Place) Enter(name string, isDir bool) Place {
	if !p.hiding {
		return p
	}
	p.passage, p.onTheWay = false, ""
	inShown, named := p.denied == "", false
	var buffer [8]cursor
	live := buffer[:0]
	keep := func(c cursor) {
		if !slices.Contains(live, c) {
			live = append(live, c)
		}
	}
	for _, c := range p.live {
		if c.steps[c.next] == (step{text: anyFolders}) && c.next+1 < len(c.steps) {
			keep(c)
			c.next++
		}
		s := c.steps[c.next]
		if !s.matches(name, p.foldCase) {
			continue
		}
		p.passage = p.passage || c.reason == audit.Covered
		if c.next++; c.next == len(c.steps) && c.shows {
			named = true
		} else if c.next == len(c.steps) {
			p.deny(c.reason)
		} else {
			keep(c)
			if s.literal {
				p.onTheWay = c.reason
			}
		}
	}
	if !slices.Equal(live, p.live) {
		p.live = append([]cursor(nil), live...)
	}
	if p.credentials {
		p.checkCredential(name, isDir)
	}
	if named && inShown && p.denied == audit.Credential {
		p.show()
	}
	return p
}

// show lifts the denial of a credential that was asked for by name.
func (p *Place) show() { p.denied, p.trail, p.named = "", "", true }

// deny lets any other reason replace a credential's, which naming the path would lift.
func (p *Place) deny(reason audit.Reason) {
	if p.denied == "" || p.denied == audit.Credential {
		p.denied = reason
	}
}

func (p *Place) checkCredential(name string, isDir bool) {
	trail := p.trail
	p.trail = ""
	if isDir && holdsPackages(name) {
		p.credentials = false
	}
	if trail == "" && !strings.ContainsAny(name[:min(1, len(name))], ".iI") {
		return
	}
	name = folded(name)
	if !isDir && (isEnvFile(name) || isPrivateKey(name) && !p.named) {
		p.deny(audit.Credential)
	}
	for _, names := range [...]string{name, trail + name} {
		if found, onTheWay := findCredential(names); found {
			p.deny(audit.Credential)
		} else if onTheWay {
			p.trail, p.onTheWay = names+"/", cmp.Or(p.onTheWay, audit.Credential)
		}
		if trail == "" {
			break
		}
	}
}

// Obstacle returns the reason of a rule that would judge a folder's contents otherwise
// if the folder moved from p to q, or "" if there is none. byName says that it is
// only the usual names of credentials, which most such folders do not hold. Both
// places must come from one call of Top.
func (p Place) Obstacle(q Place) (reason audit.Reason, byName bool) {
	for _, pair := range [...][2][]cursor{{p.live, q.live}, {q.live, p.live}} {
		for _, c := range pair[0] {
			if !slices.Contains(pair[1], c) {
				return c.reason, false
			}
		}
	}
	if p.trail != q.trail || p.credentials != q.credentials || p.named != q.named {
		return audit.Credential, true
	}
	return "", false
}

package hostview

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// An addition is a path of --read or --write.
type addition struct {
	typed, real string
	links       []link
	writable    bool
	fileType    uint32 // 0 if it does not exist
}

func (a addition) String() string {
	if a.writable {
		return "--write " + a.typed
	}
	return "--read " + a.typed
}

// A share is an export that the guest sees at the host's own path.
type share struct {
	path   string
	export int
	added  bool
}

// A plan is the exports and mounts of one guest, while paths are added to it.
type plan struct {
	guest *boot.Container
	files *gofer.Config
	user  user
	rules policy.FileRules

	standIn gofer.StandIn // for every share

	shares []share // in the order of their mounts
}

func isKernels(path string) bool {
	return withinAny(path, []string{"/proc", "/sys", "/dev"}) && !policy.Within(path, "/dev/shm")
}

// additions returns what is asked for, each folder before the paths in it. A path that is
// both read and written is written. The second result has those that --hide takes away.
func (p *plan) additions(files policy.Files) (wanted, hidden []addition, err error) {
	for i, typed := range slices.Concat(files.Write, files.Read) {
		a := addition{typed: typed, writable: i < len(files.Write)}
		if err := p.examine(&a); err != nil {
			return nil, nil, fmt.Errorf("%v: %w", a, err)
		}
		switch {
		case p.rules.Judge(a.real, a.fileType == unix.S_IFDIR).Denied() == audit.Hidden:
			hidden = append(hidden, a)
		case a.real == "/":
			wanted = append(wanted, p.topFolders(a.writable)...)
		default:
			wanted = append(wanted, a)
		}
	}
	slices.SortStableFunc(wanted, func(a, b addition) int { return cmp.Compare(len(a.real), len(b.real)) })
	for i := range wanted {
		if j := slices.IndexFunc(wanted[:i], func(a addition) bool { return a.real == wanted[i].real }); j >= 0 {
			wanted[i].writable = wanted[j].writable
		}
	}
	return wanted, hidden, nil
}

// topFolders stands in for the host's root, which cannot be mounted on the guest's.
func (p *plan) topFolders(writable bool) (all []addition) {
	entries, _ := os.ReadDir("/")
	for _, entry := range entries {
		path := "/" + entry.Name()
		if entry.IsDir() && !isKernels(path) && p.rules.Judge(path, true).Denied() == "" {
			all = append(all, addition{typed: path, real: path, writable: writable, fileType: unix.S_IFDIR})
		}
	}
	return all
}

func (p *plan) examine(a *addition) (err error) {
	var stat unix.Stat_t
	if a.real, a.links, err = resolve(a.typed); err == nil {
		err = unix.Stat(a.real, &stat)
	}
	if err != nil && err != unix.ENOENT {
		return err
	}
	a.fileType = stat.Mode & unix.S_IFMT
	own := policy.FileRules{Reserved: p.rules.Reserved}
	switch {
	case isKernels(a.typed) || isKernels(a.real):
		return errors.New("it belongs to the host's kernel, and the sandbox has its own")
	case a.fileType == unix.S_IFIFO, a.fileType == unix.S_IFCHR, a.fileType == unix.S_IFBLK:
		return errors.New("a FIFO or a device cannot be shared")
	case own.Judge(a.real, true).Denied() != "":
		return errors.New("it holds Redoubt's own state, workspaces, images or log, which no guest may reach")
	case p.isLure(*a):
		return fmt.Errorf("a symlink leads it to %s; if you mean to share that, name it", a.real)
	}
	return nil
}

// isLure reports whether a symlink, which may have come with a project, makes a
// harmless name stand for what is shown only if it is named.
func (p *plan) isLure(a addition) bool {
	isCredential := func(path string) bool {
		return p.rules.Judge(path, path != a.real || a.fileType == unix.S_IFDIR).Denied() == audit.Credential
	}
	if len(a.links) == 0 || slices.ContainsFunc(a.links, func(l link) bool { return p.rules.Judge(l.at, false).Denied() != "" }) {
		return false
	}
	chosen := chosenByLinks(a.typed, a.real)
	if chosen == a.real && a.typed != filepath.Clean(os.Getenv("HOME")) &&
		(a.fileType == unix.S_IFSOCK || chosen == "/" || isHome(chosen, p.user)) {
		return true
	}
	return isCredential(chosen)
}

// enclosing returns the share through which the guest would reach a path, or nil.
func (p *plan) enclosing(path string) *share {
	for i, s := range slices.Backward(p.shares) {
		if policy.Within(path, s.path) {
			return &p.shares[i]
		}
	}
	return nil
}

// place returns what a share's rules say of a path in it.
func (p *plan) place(s *share, path string, isDir bool) policy.Place {
	rest, _ := filepath.Rel(s.path, path)
	top := p.files.Exports[s.export].Rules.Top(s.path)
	if rest == "." {
		return top
	}
	return top.Walk(rest, isDir)
}

// cover leaves a path in the shares so far as no more than a mount point. So what a
// deeper rule forbids cannot be done by going round its mount.
func (p *plan) cover(path string) {
	for _, s := range p.shares {
		if rules := &p.files.Exports[s.export].Rules; s.path != path && policy.Within(path, s.path) {
			rules.Covered = append(rules.Covered, path)
		}
	}
}

// share adds an export, and returns a mount for it at its own path.
func (p *plan) share(e gofer.Export, added bool) boot.Mount {
	p.cover(e.HostPath)
	e.StandIn = p.standIn
	p.files.Exports = append(p.files.Exports, e)
	index := len(p.files.Exports) - 1
	p.shares = append(p.shares, share{e.HostPath, index, added})
	return boot.Mount{Kind: boot.Bind, Path: e.HostPath, Export: index, NoSUID: true, NoDev: true}
}

// add shows a path, after all that enclose it. alias, unless it is empty, is another
// path at which the guest is to find it.
func (p *plan) add(a addition, alias string) error {
	if alias == "" && p.absorb(a) {
		return nil
	} else if a.fileType == 0 {
		return fmt.Errorf("%v: %w; make it first", a, unix.ENOENT)
	}
	m := p.share(gofer.Export{HostPath: a.real, ReadOnly: !a.writable, NoSetID: true, Rules: narrowed(p.rules, a.real)}, true)
	m.ReadOnly, m.ReadOnlyByRule = !a.writable, !a.writable
	p.guest.Added = append(p.guest.Added, m)
	if m.Path = alias; alias != "" {
		p.guest.Added = append(p.guest.Added, m)
	}
	return nil
}

// absorb reports whether a path can do without a mount, as it lies in one that was added
// in the same way. Then it can be renamed and replaced, and need not exist yet.
func (p *plan) absorb(a addition) bool {
	s := p.enclosing(a.real)
	if s == nil || !s.added || p.files.Exports[s.export].ReadOnly == a.writable {
		return false
	} else if s.path == a.real {
		return true
	} else if a.fileType == unix.S_IFSOCK || a.fileType == 0 && !a.writable || p.place(s, filepath.Dir(a.real), true).Denied() != "" {
		return false
	}
	if p.place(s, a.real, a.fileType == unix.S_IFDIR).Denied() != "" {
		rules := &p.files.Exports[s.export].Rules
		rules.Shown = append(rules.Shown, a.real)
	}
	return true
}

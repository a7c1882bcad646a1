package workspace

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// A file beyond these bounds is not compared line by line. Within them, that takes time
// in proportion to n log n.
const (
	maxText  = 8 << 20
	maxLines = 250_000
)

// A version is one side of a change, as git sees it: a regular file, a symlink or nothing.
type version struct {
	mode ledger.Mode
	size int64
	open func() (*os.File, error) // nil for a symlink
	link string
}

func (r *review) versions(c *change) (old, fresh version) {
	switch old.mode = c.old.Mode.Type() | permissions(c.old.Mode); c.old.Mode.Type() {
	case unix.S_IFREG:
		old.size, old.open = c.old.Size, func() (*os.File, error) { return r.host.read(c.path) }
	case unix.S_IFLNK:
		old.size, old.link = c.old.Size, c.old.Content
	default:
		old.mode = 0
	}
	switch fresh.mode = c.new.mode.Type() | permissions(c.new.mode); c.new.mode.Type() {
	case unix.S_IFREG:
		fresh.size, fresh.open = c.new.size, func() (*os.File, error) { return r.readNew(c) }
	case unix.S_IFLNK:
		fresh.size, fresh.link = c.new.size, c.new.node.Target
	default:
		fresh.mode = 0
	}
	return old, fresh
}

// contents reads no more than the size that was reviewed.
func (v version) contents() ([]byte, error) {
	if v.open == nil {
		return []byte(v.link), nil
	}
	f, err := v.open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text := make([]byte, v.size)
	n, err := io.ReadFull(f, text)
	if err == io.EOF || err == io.ErrUnexpectedEOF {
		err = nil
	}
	return text[:n], err
}

// An edit is the difference between two versions' contents.
type edit struct {
	hunks string

	// opaque says why there are no hunks though the contents differ.
	opaque string
}

const opaqueBinary = "binary"

func compare(old, fresh version) edit {
	var texts [2][]byte
	for i, v := range [...]version{old, fresh} {
		if v.size > maxText {
			return edit{opaque: "too large to show"}
		}
		text, err := v.contents()
		switch texts[i] = text; {
		case err != nil:
			return edit{opaque: fmt.Sprintf("cannot be read (%v)", err)}
		case bytes.IndexByte(text, 0) >= 0:
			return edit{opaque: opaqueBinary}
		case bytes.Count(text, []byte("\n")) > maxLines:
			return edit{opaque: "too large to show"}
		}
	}
	_, hunks, found := bytes.Cut(diff.Diff("", texts[0], "", texts[1]), []byte("\n@@"))
	if !found {
		return edit{}
	}
	return edit{hunks: "@@" + string(hunks)}
}

// edit compares the contents on both sides of a change, whatever their types.
func (r *review) edit(c *change) edit {
	if c.old.Mode.Type() == c.new.mode.Type() && r.sameContents(c) {
		return edit{}
	}
	return compare(r.versions(c))
}

func (e edit) counts() (insertions, deletions int) {
	return strings.Count(e.hunks, "\n+"), strings.Count(e.hunks, "\n-")
}

// A patcher prints changes in git's format. What that cannot say, it says in lines that
// start with #, which `git apply` skips.
type patcher struct {
	*review
	out    *bufio.Writer
	binary bool
}

func (p *patcher) note(path, format string, args ...any) {
	fmt.Fprintf(p.out, "# %s: %s\n", quote(path), fmt.Sprintf(format, args...))
}

func (p *patcher) print(changes []*change) {
	hasFiles := map[string]bool{}
	for _, c := range changes {
		dir, _ := ledger.Split(c.path)
		hasFiles[dir] = true
	}
	plain, repositories := p.withoutGitData(changes)
	for _, c := range plain {
		if c.held != "" {
			p.note(c.path, "held back: %s", c.held)
		}
		if c.conflict != "" {
			p.note(c.path, "conflict: %s", c.conflict)
		}
		p.printSpecial(c, hasFiles[c.path])
		switch old, fresh := p.versions(c); {
		case old.mode.Type() == fresh.mode.Type() && old.mode != 0:
			p.printFile(c.path, old, fresh, p.edit(c))
		default:
			if old.mode != 0 {
				p.printFile(c.path, old, version{}, compare(old, version{}))
			}
			if fresh.mode != 0 {
				p.printFile(c.path, version{}, fresh, compare(version{}, fresh))
			}
		}
	}
	for _, r := range repositories {
		p.note(r.path, "%s", r.summary())
	}
}

// printSpecial tells of folders and FIFOs, except of an ordinary folder that its files imply.
func (p *patcher) printSpecial(c *change, hasFiles bool) {
	special := func(m ledger.Mode) bool { return m != 0 && !m.IsRegular() && !m.IsSymlink() }
	old, fresh := c.old.Mode, c.new.mode
	if special(old) && old.Type() == fresh.Type() {
		p.note(c.path, "%s, mode %04o => %04o", typeName(old), permissions(old), permissions(fresh))
		return
	}
	if special(old) && !hasFiles {
		p.note(c.path, "deleted %s", typeName(old))
	}
	if special(fresh) && (!hasFiles || permissions(fresh)|0o020 != 0o775) {
		p.note(c.path, "new %s, mode %04o", typeName(fresh), permissions(fresh))
	}
}

func (p *patcher) printFile(path string, old, fresh version, e edit) {
	a, b := quote("a/"+path), quote("b/"+path)
	header := fmt.Sprintf("diff --git %s %s\n", a, b)
	switch {
	case old.mode == 0:
		header, a = header+fmt.Sprintf("new file mode %06o\n", fresh.mode), "/dev/null"
	case fresh.mode == 0:
		header, b = header+fmt.Sprintf("deleted file mode %06o\n", old.mode), "/dev/null"
	case old.mode != fresh.mode:
		header += fmt.Sprintf("old mode %06o\nnew mode %06o\n", old.mode, fresh.mode)
	}
	// A carriage return is harmless at the end of a line.
	hunks := strings.ReplaceAll(e.hunks, "\r\n", "\n")
	shown := escape.Text(hunks)
	names := fmt.Sprintf("--- %s\n+++ %s\n", endName(a), endName(b))
	differ := fmt.Sprintf("Binary files %s and %s differ\n", a, b)

	switch {
	case slices.Contains(strings.Split(fold(path), "/"), ".git"):
		// git applies no patch to its own directory.
		if e.opaque != "" {
			p.comment(header + differ)
		} else if p.comment(header); shown != "" {
			p.comment(names + shown)
		}
	case e.opaque == "" && shown == hunks:
		if fmt.Fprint(p.out, header); hunks != "" {
			fmt.Fprint(p.out, names, e.hunks)
		}
	default:
		if e.opaque == "" {
			p.note(path, "has control characters or bytes that are not UTF-8, which are escaped here")
			p.comment(shown)
		} else if e.opaque != opaqueBinary {
			p.note(path, "%s", e.opaque)
		}
		fmt.Fprint(p.out, header)
		if (!p.binary && e.opaque != "") || !writeBinaryPatch(p.out, old, fresh) {
			fmt.Fprint(p.out, differ)
		}
	}
}

func (p *patcher) comment(text string) {
	for line := range strings.Lines(text) {
		fmt.Fprint(p.out, "# ", line)
	}
}

// endName marks the end of a name that has a space, as git does.
func endName(name string) string {
	if strings.Contains(name, " ") {
		return name + "\t"
	}
	return name
}

// quote spells a path as git does, in quotes and with octal escapes if it has anything odd.
func quote(path string) string {
	if escape.Line(path) == path && !strings.ContainsAny(path, `"\`) {
		return path
	}
	quoted := []byte{'"'}
	for _, b := range []byte(path) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}

// A repositoryChanges stands for the changes to one git directory's data.
type repositoryChanges struct {
	path, held                string
	files, removed, conflicts int
}

func (r *repositoryChanges) summary() string {
	text := "git's own data, " + count(r.files, "file")
	if r.removed != 0 {
		text += fmt.Sprintf(", %d deleted", r.removed)
	}
	if r.conflicts != 0 {
		text += ", " + count(r.conflicts, "conflict")
	}
	if r.held != "" {
		text += "; held back: " + r.held
	}
	return text
}

// withoutGitData sums up the changes that nobody reads one by one.
func (r *review) withoutGitData(changes []*change) (plain []*change, repositories []*repositoryChanges) {
	known := map[string]*repositoryChanges{}
	for _, c := range changes {
		if c.repository == "" || c.held != "" && c.held != heldHistory {
			plain = append(plain, c)
			continue
		}
		sum := known[c.repository]
		if sum == nil {
			sum = &repositoryChanges{path: strings.TrimPrefix(c.repository, r.Folder+"/"), held: c.held}
			known[c.repository], repositories = sum, append(repositories, sum)
		}
		if !cmp.Or(c.new.mode, c.old.Mode).IsDir() {
			if sum.files++; c.new.mode == 0 {
				sum.removed++
			}
		}
		if c.conflict != "" {
			sum.conflicts++
		}
	}
	return plain, repositories
}

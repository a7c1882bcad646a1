package workspace

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// DiffOptions are the flags and arguments of `diff`.
type DiffOptions struct {
	Selection
	Stat, JSON bool // in place of a patch
	Binary     bool // the patch has the contents of binary files
}

// Diff prints the changes that apply would consider.
func (w *Workspace) Diff(to io.Writer, options DiffOptions) error {
	h, err := w.openHost()
	if err != nil {
		return w.blame(err)
	}
	defer h.close()
	r := w.review(h)
	changes, err := r.selected(options.Selection)
	if err != nil {
		return w.blame(err)
	}
	out := bufio.NewWriterSize(to, 64<<10)
	switch {
	case options.JSON:
		r.printJSON(out, changes)
	case options.Stat:
		r.printStat(out, changes)
	default:
		(&patcher{r, out, options.Binary}).print(changes)
	}
	return out.Flush()
}

// A Change is what Diff would show of one path.
type Change struct {
	Path, Kind     string
	Held, Conflict string
}

// Changes lists them all, a folder before its files.
func (w *Workspace) Changes() (all []Change, err error) {
	h, err := w.openHost()
	if err != nil {
		return nil, w.blame(err)
	}
	defer h.close()
	for _, c := range w.review(h).changes {
		all = append(all, Change{c.path, c.kind(), c.held, c.conflict})
	}
	return all, nil
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func typeName(m ledger.Mode) string {
	switch m.Type() {
	case unix.S_IFREG:
		return "file"
	case unix.S_IFDIR:
		return "folder"
	case unix.S_IFLNK:
		return "symlink"
	case unix.S_IFIFO:
		return "fifo"
	case unix.S_IFSOCK:
		return "socket"
	}
	return "device"
}

func (c *change) kind() string {
	switch {
	case c.old.Mode == 0:
		return "added"
	case c.new.mode == 0:
		return "deleted"
	}
	return "modified"
}

func (r *review) printStat(out io.Writer, changes []*change) {
	plain, repositories := r.withoutGitData(changes)
	var insertions, deletions int
	for _, c := range plain {
		var notes []string
		old, fresh := c.old.Mode, c.new.mode
		if old != 0 && fresh != 0 && old.Type() != fresh.Type() {
			notes = append(notes, typeName(old)+" => "+typeName(fresh))
		} else if either := max(old, fresh); !either.IsRegular() {
			notes = append(notes, typeName(either))
		}
		if old.Type() == fresh.Type() && !sameMode(old, fresh) {
			notes = append(notes, fmt.Sprintf("mode %04o => %04o", permissions(old), permissions(fresh)))
		}
		if e := r.edit(c); e.opaque != "" {
			before, after := r.versions(c)
			notes = append(notes, fmt.Sprintf("%s, %d => %d bytes", e.opaque, before.size, after.size))
		} else if plus, minus := e.counts(); plus+minus != 0 {
			insertions, deletions, notes = insertions+plus, deletions+minus, append(notes, fmt.Sprintf("+%d -%d", plus, minus))
		}
		if c.held != "" {
			notes = append(notes, "held back: "+c.held)
		}
		if c.conflict != "" {
			notes = append(notes, "conflict: "+c.conflict)
		}
		if fmt.Fprintf(out, "%-8s %s", c.kind(), quote(c.path)); len(notes) != 0 {
			fmt.Fprint(out, " | ", strings.Join(notes, "; "))
		}
		fmt.Fprintln(out)
	}
	for _, sum := range repositories {
		fmt.Fprintf(out, "modified %s | %s\n", quote(sum.path), sum.summary())
	}
	fmt.Fprintf(out, "%s, %s(+), %s(-)\n", count(len(changes), "change"), count(insertions, "insertion"), count(deletions, "deletion"))
}

type jsonFile struct {
	Type   string     `json:"type"`
	Mode   string     `json:"mode,omitempty"`
	Size   *int64     `json:"size,omitempty"`
	Target audit.Text `json:"target,omitempty"`
}

func newJSONFile(mode ledger.Mode, v version) *jsonFile {
	if mode == 0 {
		return nil
	}
	f := &jsonFile{Type: typeName(mode), Target: audit.TextOf(v.link)}
	if !mode.IsSymlink() {
		f.Mode = fmt.Sprintf("%04o", permissions(mode))
	}
	if mode.IsRegular() {
		f.Size = &v.size
	}
	return f
}

type jsonChange struct {
	Path       audit.Text `json:"path"`
	Change     string     `json:"change"`
	Old        *jsonFile  `json:"old,omitempty"`
	New        *jsonFile  `json:"new,omitempty"`
	Binary     bool       `json:"binary,omitempty"`
	Insertions int        `json:"insertions"`
	Deletions  int        `json:"deletions"`
	Held       string     `json:"held,omitempty"`
	Conflict   string     `json:"conflict,omitempty"`
}

func (r *review) printJSON(out io.Writer, changes []*change) {
	report := struct {
		Version   int          `json:"version"`
		Workspace string       `json:"workspace"`
		Folder    audit.Text   `json:"folder"`
		Changes   []jsonChange `json:"changes"`
	}{formatVersion, r.Name, audit.TextOf(r.Folder), []jsonChange{}}
	for _, c := range changes {
		old, fresh := r.versions(c)
		e := r.edit(c)
		insertions, deletions := e.counts()
		report.Changes = append(report.Changes, jsonChange{
			audit.TextOf(c.path), c.kind(), newJSONFile(c.old.Mode, old), newJSONFile(c.new.mode, fresh),
			e.opaque != "", insertions, deletions, c.held, c.conflict,
		})
	}
	printJSON(out, report)
}

func printJSON(out io.Writer, report any) {
	text, _ := json.MarshalIndent(report, "", "  ") // It has only strings, numbers and times.
	fmt.Fprintf(out, "%s\n", escape.JSON(text))
}

// An outcome is what an apply did.
type outcome struct {
	applied       int
	held, refused []*change
}

func (o *outcome) print(out io.Writer, r *review) {
	plain, repositories := r.withoutGitData(o.held)
	for _, c := range plain {
		fmt.Fprintf(out, "held back %s: %s\n", quote(c.path), c.held)
	}
	for _, sum := range repositories {
		fmt.Fprintf(out, "held back %s: %s\n", quote(sum.path), sum.held)
	}
	for _, c := range o.refused {
		fmt.Fprintf(out, "refused %s: %s\n", quote(c.path), c.conflict)
	}
	fmt.Fprintf(out, "applied %s to %s\n", count(o.applied, "change"), escape.Line(r.Folder))
	if len(o.held) != 0 {
		fmt.Fprintf(out, "%d held back; after reading `redoubt diff %s`, use `redoubt apply --with-held %[2]s [PATH...]`\n", len(o.held), r.Name)
	}
	if len(o.refused) != 0 {
		fmt.Fprintf(out, "%d refused; `redoubt apply --force %s [PATH...]` overwrites the host's files\n", len(o.refused), r.Name)
	}
}

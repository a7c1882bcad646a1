package surface

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

const diffFormat = "redoubt-surface-diff"

// A Diff is how run B differs from run A. Times are not compared.
type Diff struct {
	Format   string   `json:"format"`
	Version  int      `json:"version"`
	Warnings []string `json:"warnings"`
	Changes  []Change `json:"changes"`
}

// A Change is a row whose calls differ in number. A run that has none lacks the row.
type Change struct {
	Kind    kind   `json:"kind"`
	Syscall string `json:"syscall,omitempty"`
	Name    string `json:"name,omitempty"`
	A       uint64 `json:"a"`
	B       uint64 `json:"b"`
}

// Compare finds the differences between two runs.
func Compare(a, b *Report) *Diff {
	d := &Diff{Format: diffFormat, Version: reportVersion, Warnings: []string{}, Changes: []Change{}}
	counts := map[Change][2]uint64{}
	for side, r := range []*Report{a, b} {
		for _, row := range r.rows() {
			k := Change{Kind: row.kind, Syscall: row.Syscall, Name: row.Name}
			pair := counts[k]
			pair[side] += row.Calls
			counts[k] = pair
		}
		for _, note := range r.Notes() {
			d.Warnings = append(d.Warnings, fmt.Sprintf("%c: %s", 'A'+side, note))
		}
	}
	order := []kind{syscallRow, errnoRow, programRow, codeRow, pathRow, unsupportedRow, signalRow}
	for change, pair := range counts {
		if change.A, change.B = pair[0], pair[1]; change.A != change.B && slices.Contains(order, change.Kind) {
			d.Changes = append(d.Changes, change)
		}
	}
	slices.SortFunc(d.Changes, func(x, y Change) int {
		return cmp.Or(slices.Index(order, x.Kind)-slices.Index(order, y.Kind), cmp.Compare(x.Syscall, y.Syscall), cmp.Compare(x.Name, y.Name))
	})
	return d
}

// Differs reports whether one run has a row that the other lacks.
func (d *Diff) Differs() bool {
	return slices.ContainsFunc(d.Changes, func(c Change) bool { return c.A == 0 || c.B == 0 })
}

// Write writes the differences.
func (d *Diff) Write(w io.Writer, format Format) error {
	out := bufio.NewWriter(w)
	switch format {
	case Table:
		d.writeText(out)
	case JSON:
		return writeJSON(w, d)
	case CSV:
		fmt.Fprintln(out, "kind,syscall,name,a,b")
		for _, c := range d.Changes {
			fmt.Fprintf(out, "%s,%s,%s,%d,%d\n", c.Kind, field(c.Syscall), field(c.Name), c.A, c.B)
		}
		for _, warning := range d.Warnings {
			fmt.Fprintf(out, "warning,,%s,,\n", field(warning))
		}
	default:
		return fmt.Errorf("a comparison has no format %q; use table, json or csv", string(format))
	}
	return out.Flush()
}

func (d *Diff) writeText(w io.Writer) {
	columns := []column{{"Kind", false}, {"Syscall", false}, {"Name", false}, {"A", true}, {"B", true}}
	onlyA, onlyB, both := table{title: "Only in A", columns: columns}, table{title: "Only in B", columns: columns}, table{title: "More or less often", columns: columns}
	for _, c := range d.Changes {
		t := &both
		if c.A == 0 {
			t = &onlyB
		} else if c.B == 0 {
			t = &onlyA
		}
		t.rows = append(t.rows, []cell{words(string(c.Kind)), words(c.Syscall), words(c.Name), count(c.A), count(c.B)})
	}
	fmt.Fprintf(w, "Only in A: %d   Only in B: %d   More or less often: %d\n", len(onlyA.rows), len(onlyB.rows), len(both.rows))
	for _, warning := range d.Warnings {
		fmt.Fprintln(w, "Warning:", escape.Line(warning))
	}
	for _, t := range []table{onlyA, onlyB, both} {
		t.writeText(w)
	}
}

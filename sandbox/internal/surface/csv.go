package surface

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// A kind says which table of a Report a row is from.
type kind string

const (
	syscallRow     kind = "syscall"
	errnoRow       kind = "errno"
	programRow     kind = "program"
	pairRow        kind = "program-syscall"
	codeRow        kind = "code"
	pathRow        kind = "path"
	unsupportedRow kind = "unsupported"
	signalRow      kind = "signal"
)

// A row is one fact of a Report, in the form that all its tables can take.
type row struct {
	kind kind
	Use
}

func (r *Report) rows() (rows []row) {
	add := func(k kind, uses ...Use) {
		for _, use := range uses {
			rows = append(rows, row{k, use})
		}
	}
	for _, s := range r.Syscalls {
		add(syscallRow, Use{Syscall: s.Name, Tally: s.Tally})
	}
	for _, s := range r.Syscalls {
		for _, errno := range slices.Sorted(maps.Keys(s.Errnos)) {
			add(errnoRow, Use{s.Name, errno, Tally{Calls: s.Errnos[errno], Errors: s.Errnos[errno]}})
		}
	}
	for _, p := range r.Programs {
		add(programRow, Use{Name: p.Path, Tally: p.Tally})
	}
	for _, p := range r.Programs {
		for _, use := range p.Syscalls {
			add(pairRow, Use{use.Syscall, p.Path, use.Tally})
		}
	}
	add(codeRow, r.Codes...)
	add(pathRow, r.Paths...)
	add(unsupportedRow, r.Unsupported...)
	add(signalRow, r.Signals...)
	return rows
}

func (r *Report) writeCSV(w io.Writer) {
	fmt.Fprintln(w, "kind,syscall,name,calls,errors,nanoseconds")
	for _, row := range r.rows() {
		fmt.Fprintf(w, "%s,%s,%s,%d,%d,", row.kind, field(row.Syscall), field(row.Name), row.Calls, row.Errors)
		if row.kind != errnoRow && row.kind != signalRow {
			fmt.Fprintf(w, "%d", row.Time)
		}
		fmt.Fprintln(w)
	}
	for _, process := range r.Host.Processes {
		for _, call := range process.Syscalls {
			fmt.Fprintf(w, "host,%s,%s,,,\n", field(call.Name), field(process.Name+": "+string(call.Allowed)))
		}
	}
	for _, note := range r.Notes() {
		fmt.Fprintf(w, "warning,,%s,,,\n", field(note))
	}
}

// field makes a cell that no spreadsheet takes for a formula. Some split a line at
// semicolons, whatever is quoted, so a cell may also begin after one.
func field(text string) string {
	var safe strings.Builder
	opening := true
	for _, r := range escape.Line(text) {
		if opening && strings.ContainsRune("=+-@＝＋－＠", r) {
			safe.WriteByte('\'')
		}
		safe.WriteRune(r)
		opening = r == ';' || opening && (r == '"' || unicode.IsSpace(r))
	}
	if text = safe.String(); strings.ContainsAny(text, `,"`) {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

package surface

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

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

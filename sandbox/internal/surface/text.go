package surface

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

const (
	lineWidth = 100
	// maxPadding keeps one long name from pushing a whole table off the screen.
	maxPadding = 48
)

func (r *Report) writeText(w io.Writer) {
	if len(r.Command) > 0 {
		fmt.Fprintln(w, r.commandLine())
	}
	fmt.Fprintf(w, "Syscalls: %d   Calls: %s   Errors: %s   Programs: %d   Time: %s\n",
		len(r.Syscalls), count(r.Total.Calls).text, count(r.Total.Errors).text, len(r.Programs), elapsed(r.Duration).text)
	for _, note := range r.Notes() {
		fmt.Fprintln(w, "Warning:", escape.Line(note))
	}
	for _, t := range r.tables() {
		t.writeText(w)
	}
	fmt.Fprintf(w, "\nThe host's surface on %s (* with certain arguments, + by the Sentry's order)\n", escape.Line(r.Host.Platform))
	for _, process := range r.Host.Processes {
		line := fmt.Sprintf("  %-7s %2d ", escape.Line(process.Name), len(process.Syscalls))
		for _, call := range process.Syscalls {
			name := escape.Line(call.Name) + call.Allowed.sign()
			if len(line)+len(name) >= lineWidth {
				fmt.Fprintln(w, line)
				line = strings.Repeat(" ", 13)
			}
			line += " " + name
		}
		fmt.Fprintln(w, line)
	}
}

func (a Allowance) sign() string {
	switch a {
	case restricted:
		return "*"
	case byOrder:
		return "+"
	}
	return ""
}

func (r *Report) commandLine() string {
	quoted := make([]string, len(r.Command))
	for i, arg := range r.Command {
		quoted[i] = escape.Word(arg)
	}
	return clip(escape.Line(strings.Join(quoted, " ")))
}

func (t *table) writeText(w io.Writer) {
	if len(t.rows) == 0 {
		return
	}
	lines, widths := [][]string{nil}, make([]int, len(t.columns))
	for _, c := range t.columns {
		lines[0] = append(lines[0], strings.ToUpper(c.title))
	}
	for _, row := range t.rows {
		var line []string
		for _, c := range row {
			line = append(line, escape.Line(c.text))
		}
		lines = append(lines, line)
	}
	for _, line := range lines {
		for i, text := range line {
			widths[i] = min(max(widths[i], utf8.RuneCountInString(text)), maxPadding)
		}
	}
	fmt.Fprintf(w, "\n%s\n", t.title)
	for _, line := range lines {
		var padded strings.Builder
		for i, text := range line {
			if t.columns[i].numeric {
				fmt.Fprintf(&padded, "  %*s", widths[i], text)
			} else {
				fmt.Fprintf(&padded, "  %-*s", widths[i], text)
			}
		}
		fmt.Fprintln(w, strings.TrimRight(padded.String(), " "))
	}
}

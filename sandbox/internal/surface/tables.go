package surface

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A table is a part of a Report, laid out for people. The terminal and the page show
// the same ones.
type table struct {
	id, title string
	columns   []column
	rows      [][]cell
}

type column struct {
	title   string
	numeric bool
}

// A cell's text is not yet escaped. A numeric column is sorted by value.
type cell struct {
	text  string
	value uint64
}

func words(text string) cell { return cell{text: text} }

func count(n uint64) cell {
	text := strconv.FormatUint(n, 10)
	for at := len(text) - 3; at > 0; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return cell{text, n}
}

func elapsed(d time.Duration) cell {
	unit, name := time.Microsecond, "µs"
	if d >= time.Second {
		unit, name = time.Second, "s"
	} else if d >= time.Millisecond {
		unit, name = time.Millisecond, "ms"
	}
	return cell{fmt.Sprintf("%.1f %s", float64(d)/float64(unit), name), uint64(max(d, 0))}
}

// tallied lays out a table whose rows have a Tally between other columns.
func tallied(id, title string, before []string, after ...column) table {
	t := table{id: id, title: title}
	for _, name := range before {
		t.columns = append(t.columns, column{name, false})
	}
	t.columns = slices.Concat(t.columns, []column{{"Calls", true}, {"Errors", true}, {"Time", true}}, after)
	return t
}

func (t *table) add(before []string, tally Tally, after ...cell) {
	var row []cell
	for _, text := range before {
		row = append(row, words(text))
	}
	t.rows = append(t.rows, slices.Concat(row, []cell{count(tally.Calls), count(tally.Errors), elapsed(tally.Time)}, after))
}

func useTable(id, title, subject string, uses []Use) table {
	t := tallied(id, title, []string{subject, "Syscall"})
	for _, use := range uses {
		t.add([]string{use.Name, use.Syscall}, use.Tally)
	}
	return t
}

func (r *Report) tables() []table {
	calls := tallied("syscalls", "Syscalls", []string{"Syscall", "Family"}, column{"Errnos", false})
	for _, s := range r.Syscalls {
		calls.add([]string{s.Name, s.Family}, s.Tally, words(s.errnoList()))
	}
	programs := tallied("programs", "Programs", []string{"Program"}, column{"Syscalls", true}, column{"Most called", false})
	for _, p := range r.Programs {
		var most []string
		for _, use := range p.Syscalls[:min(len(p.Syscalls), 3)] {
			most = append(most, use.Syscall)
		}
		programs.add([]string{p.Path}, p.Tally, count(uint64(len(p.Syscalls))), words(strings.Join(most, ", ")))
	}
	signals := table{id: "signals", title: "Signals", columns: []column{{"Signal", false}, {"Taken", true}}}
	for _, use := range r.Signals {
		signals.rows = append(signals.rows, []cell{words(use.Name), count(use.Calls)})
	}
	return []table{
		calls, programs,
		useTable("codes", "Codes", "Code", r.Codes),
		useTable("paths", "Paths in /proc, /sys and /dev", "Path", r.Paths),
		useTable("unsupported", "Not supported by Redoubt", "Request", r.Unsupported),
		signals,
	}
}

// errnoList has the most frequent first.
func (s Syscall) errnoList() string {
	names := slices.SortedFunc(maps.Keys(s.Errnos), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.Errnos[b], s.Errnos[a]), cmp.Compare(a, b))
	})
	for i, name := range names {
		names[i] += " " + count(s.Errnos[name]).text
	}
	return strings.Join(names, ", ")
}

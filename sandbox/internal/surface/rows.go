package surface

import (
	"maps"
	"slices"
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

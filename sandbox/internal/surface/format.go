package surface

import (
	"bufio"
	"fmt"
	"io"
)

// A Format is a way to write a Report. A Diff has the first three.
type Format string

// The formats.
const (
	Table   Format = "table"
	JSON    Format = "json"
	CSV     Format = "csv"
	Seccomp Format = "seccomp"
	HTML    Format = "html"
)

// Check fails if there is no such format.
func (f Format) Check() error {
	switch f {
	case Table, JSON, CSV, Seccomp, HTML:
		return nil
	}
	return fmt.Errorf("there is no format %q; use table, json, csv, seccomp or html", string(f))
}

// Write writes the report.
func (r *Report) Write(w io.Writer, format Format) error {
	// This keeps its first error, so the formats need not look for one.
	out := bufio.NewWriter(w)
	switch format {
	case Table:
		r.writeText(out)
	case CSV:
		r.writeCSV(out)
	case HTML:
		r.writeHTML(out)
	case JSON:
		return writeJSON(w, r)
	case Seccomp:
		if r.Partial != "" {
			return fmt.Errorf("a profile takes every call of a whole run, but %s", r.Partial)
		}
		return r.Needs().WriteProfile(w)
	default:
		return format.Check()
	}
	return out.Flush()
}

// Notes are all that a reader must know of what the report lacks.
func (r *Report) Notes() []string {
	if r.Partial == "" {
		return r.Warnings
	}
	return append([]string{r.Partial}, r.Warnings...)
}

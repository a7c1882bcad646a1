package surface

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/redoubt-sandbox/redoubt/syscalls"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// A collector has the tables of a Report while the trace is read.
type collector struct {
	report Report
	known  map[string]*known

	strange, errnos, programs, pairs   *counter
	codes, paths, unsupported, signals *counter
	timeline                           timeline
}

// known is a syscall that Linux has. These rows are never cut.
type known struct {
	Syscall
	refused uint64
}

// Collect reads a trace to its end. It shows each event to watch, unless that is nil.
func Collect(in io.Reader, watch func(*trace.Event)) (*Report, error) {
	reader, err := trace.NewReader(in)
	if err != nil {
		return nil, err
	}
	c := newCollector(reader.Header)
	for {
		e, err := reader.Next()
		if err == io.EOF {
			return c.finish(reader.Warning()), nil
		} else if err != nil {
			return nil, err
		}
		if c.add(e); watch != nil {
			watch(e)
		}
	}
}

func newCollector(header trace.Header) *collector {
	c := &collector{
		report:      Report{Format: reportFormat, Version: reportVersion, Command: append([]string{}, header.Command...), Warnings: []string{}},
		known:       map[string]*known{},
		strange:     newCounter("syscalls that Linux does not have", maxStrange),
		errnos:      newCounter("errnos", maxUses),
		programs:    newCounter("programs", maxPrograms),
		pairs:       newCounter("syscalls by program", maxPairs),
		codes:       newCounter("codes", maxUses),
		paths:       newCounter("paths", maxUses),
		unsupported: newCounter("unsupported requests", maxUses),
		signals:     newCounter("signals", maxUses),
		timeline:    newTimeline(header.Attached),
	}
	for _, d := range syscalls.List() {
		c.known[d.Name] = &known{Syscall: Syscall{Name: d.Name, Family: string(d.Family)}}
	}
	if len(header.Only) > 0 {
		c.report.Partial = "the trace has only the syscalls " + clip(strings.Join(header.Only, ","))
	} else if header.Attached {
		c.report.Partial = "the trace began after the container did"
	}
	return c
}

func (c *collector) add(e *trace.Event) {
	c.report.Duration = max(c.report.Duration, e.Time, e.Time+e.Duration)
	c.timeline.add(e)
	switch e.Kind {
	case trace.Syscall:
		c.addCall(e)
	case trace.Signal:
		c.signals.add("", e.Signal, e)
	}
}

func (c *collector) addCall(e *trace.Event) {
	c.report.Total.add(e)
	if k := c.known[e.Syscall]; k == nil {
		c.strange.add(e.Syscall, "", e)
	} else if k.add(e); isRefusal(e) {
		if k.refused++; k.Refusal == "" {
			k.Refusal = strings.Clone(clip(e.Errno))
		}
	}
	if e.Errno != "" {
		c.errnos.add(e.Syscall, e.Errno, e)
	}
	if c.programs.add("", e.Program, e) {
		c.pairs.add(e.Syscall, e.Program, e)
	}
	if e.Code != "" {
		c.codes.add(e.Syscall, e.Code, e)
	}
	for _, path := range e.Paths {
		if name, ok := kernelPath(path); ok {
			c.paths.add(e.Syscall, name, e)
		}
	}
	if e.Unsupported != "" {
		c.unsupported.add(e.Syscall, describeGap(e), e)
	}
}

// isRefusal reports a call that failed without being carried out.
func isRefusal(e *trace.Event) bool {
	switch e.Mark {
	case trace.Denied:
		return true
	case trace.Filtered:
		// A signal can interrupt the wait for a filter's supervisor.
		return e.Errno != "" && !strings.HasPrefix(e.Errno, "ERESTART")
	}
	return e.Mark == "" && e.Unsupported == trace.NoSyscall
}

func describeGap(e *trace.Event) string {
	what := "the syscall"
	if e.Unsupported != trace.NoSyscall {
		what = cmp.Or(e.Code, "some arguments")
	}
	return what + ": " + e.Errno
}

// kernelPath picks the paths in /proc, /sys and /dev. It replaces the numbers that
// differ from run to run, so that two runs can be compared.
func kernelPath(path string) (string, bool) {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if !strings.HasPrefix(path, "/") || top != "proc" && top != "sys" && top != "dev" {
		return "", false
	}
	parts := strings.Split(clip(path), "/")
	for i := 2; i < len(parts) && top != "sys"; i++ {
		if parts[i] == "" || strings.Trim(parts[i], "0123456789") != "" {
			continue
		}
		switch parts[i-1] {
		case "proc":
			parts[i] = "PID"
		case "task":
			parts[i] = "TID"
		case "fd", "fdinfo", "pts":
			parts[i] = "N"
		}
	}
	return strings.Join(parts, "/"), true
}

func (c *collector) finish(warning string) *Report {
	r := &c.report
	r.Syscalls, r.Programs = c.syscallRows(), c.programRows()
	r.Codes, r.Paths, r.Unsupported, r.Signals = c.codes.uses(), c.paths.uses(), c.unsupported.uses(), c.signals.uses()
	r.Timeline = c.timeline.finish(r.Duration)
	if warning != "" {
		r.Warnings = append(r.Warnings, warning)
	}
	for _, table := range []*counter{c.strange, c.errnos, c.programs, c.pairs, c.codes, c.paths, c.unsupported, c.signals} {
		if table.dropped > 0 {
			r.Warnings = append(r.Warnings, cutWarning(table.of, table.limit, table.dropped))
		}
	}
	if c.timeline.dropped > 0 {
		r.Warnings = append(r.Warnings, cutWarning("processes", maxSpans, c.timeline.dropped))
	}
	return r
}

func (c *collector) syscallRows() []Syscall {
	errnos := map[string]map[string]uint64{}
	for k, row := range c.errnos.rows {
		if errnos[k.syscall] == nil {
			errnos[k.syscall] = map[string]uint64{}
		}
		errnos[k.syscall][k.name] = row.Calls
	}
	rows := []Syscall{}
	for _, k := range c.known {
		if k.refused < k.Calls {
			k.Refusal = ""
		}
		if k.Calls > 0 {
			rows = append(rows, k.Syscall)
		}
	}
	for _, use := range c.strange.uses() {
		rows = append(rows, Syscall{Name: use.Syscall, Tally: use.Tally})
	}
	for i := range rows {
		rows[i].Errnos = errnos[rows[i].Name]
	}
	slices.SortFunc(rows, func(a, b Syscall) int { return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Name, b.Name)) })
	return rows
}

func (c *collector) programRows() []Program {
	calls := map[string][]Use{}
	for _, use := range c.pairs.uses() {
		calls[use.Name] = append(calls[use.Name], Use{Syscall: use.Syscall, Tally: use.Tally})
	}
	rows := []Program{}
	for _, use := range c.programs.uses() {
		rows = append(rows, Program{use.Name, use.Tally, append([]Use{}, calls[use.Name]...)})
	}
	return rows
}

package surface

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/redoubt-sandbox/redoubt/trace"
)

// The limits on what a guest can grow. docs/surface.md lists them.
const (
	maxText     = 256 // bytes of a name
	maxStrange  = 256 // syscalls that Linux does not have
	maxPrograms = 1000
	maxPairs    = 30_000 // of a program and a syscall
	maxUses     = 4000   // in each other table
	maxSpans    = 2000
)

// A key is a row of a counter.
type key struct{ syscall, name string }

// A counter is a table that takes no more than limit rows.
type counter struct {
	of      string
	limit   int
	rows    map[key]*Tally
	dropped uint64
}

func newCounter(of string, limit int) *counter {
	return &counter{of: of, limit: limit, rows: map[key]*Tally{}}
}

// add reports whether the row is in the table.
func (c *counter) add(syscall, name string, e *trace.Event) bool {
	k := key{clip(syscall), clip(name)}
	row := c.rows[k]
	if row == nil {
		if len(c.rows) == c.limit {
			c.dropped++
			return false
		}
		// An event's strings would keep its whole line in memory.
		row = new(Tally)
		c.rows[key{strings.Clone(k.syscall), strings.Clone(k.name)}] = row
	}
	row.add(e)
	return true
}

// uses has the most frequent first.
func (c *counter) uses() []Use {
	list := make([]Use, 0, len(c.rows))
	for k, row := range c.rows {
		list = append(list, Use{k.syscall, k.name, *row})
	}
	slices.SortFunc(list, func(a, b Use) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Syscall, b.Syscall))
	})
	return list
}

func cutWarning(of string, limit int, dropped uint64) string {
	return fmt.Sprintf("the table of %s was cut at %d rows, which leaves %d events out of it", of, limit, dropped)
}

func (t *Tally) add(e *trace.Event) {
	t.Calls++
	if e.Errno != "" {
		t.Errors++
	}
	t.Time += min(max(e.Duration, 0), math.MaxInt64-t.Time)
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	const mark = "…"
	end := maxText - len(mark)
	for end > 0 && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + mark
}

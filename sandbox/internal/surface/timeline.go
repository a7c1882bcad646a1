package surface

import (
	"strconv"
	"strings"
	"time"

	"github.com/redoubt-sandbox/redoubt/trace"
)

// A timeline has the first maxSpans spans.
type timeline struct {
	spans    []Span
	open     map[trace.PID]int // indexes of spans
	dropped  uint64
	attached bool
}

func newTimeline(attached bool) timeline {
	return timeline{spans: []Span{}, open: map[trace.PID]int{}, attached: attached}
}

func (t *timeline) add(e *trace.Event) {
	switch e.Kind {
	case trace.Fork:
		t.end(e, "")
		t.begin(e, "")
	case trace.Exec:
		t.end(e, endedByExec)
		t.begin(e, strings.Join(e.Args, " "))
	case trace.Exit:
		if e.Signal != "" {
			t.end(e, strings.Clone(clip(e.Signal)))
		} else {
			t.end(e, "status "+strconv.Itoa(e.Status))
		}
	case trace.Syscall:
		// A process may be older than the trace. An unfinished call may follow its exit.
		if _, ok := t.open[e.PID]; !ok && t.attached && !e.Unfinished {
			t.begin(e, "")
		}
		if i, ok := t.open[e.PID]; ok {
			t.spans[i].Calls++
		}
	}
}

func (t *timeline) begin(e *trace.Event, command string) {
	if len(t.spans) == maxSpans {
		t.dropped++
		return
	}
	t.open[e.PID] = len(t.spans)
	t.spans = append(t.spans, Span{
		PID: e.PID, Parent: e.Parent, Start: e.Time,
		Program: strings.Clone(clip(e.Program)), Command: strings.Clone(clip(command)),
	})
}

func (t *timeline) end(e *trace.Event, how string) {
	if i, ok := t.open[e.PID]; ok {
		t.spans[i].End, t.spans[i].Ending = e.Time, how
		delete(t.open, e.PID)
	}
}

func (t *timeline) finish(end time.Duration) []Span {
	for _, i := range t.open {
		t.spans[i].End = end
	}
	return t.spans
}

package surface

import (
	"io"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redoubt-sandbox/redoubt/syscalls"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// A flood is a trace that tries to grow every table for as long as it lasts.
type flood struct {
	events, made int
	known        []syscalls.Description
	room, unread []byte
}

func newFlood(events int) *flood {
	return &flood{events: events, known: syscalls.List(), unread: trace.Header{}.AppendJSON(nil)}
}

func (f *flood) Read(p []byte) (int, error) {
	if len(f.unread) == 0 {
		if f.made > f.events {
			return 0, io.EOF
		}
		for f.room = f.room[:0]; len(f.room) < 64<<10 && f.made <= f.events; f.made++ {
			f.room = f.event(f.made).AppendJSON(f.room)
		}
		f.unread = f.room
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (f *flood) event(i int) *trace.Event {
	novel := strconv.Itoa(i)
	e := &trace.Event{
		Kind: trace.Syscall, Time: time.Duration(i), PID: trace.PID(i), Program: "/bin/" + strconv.Itoa(i%1009),
		Syscall: f.known[i%len(f.known)].Name, Args: []string{"AT_FDCWD", `"/proc/x"`, "O_RDONLY"}, Duration: 900,
	}
	switch {
	case i == f.events:
		e.Kind, e.Events = trace.End, int64(i)
	case i%8 == 0:
		e.Kind = trace.Fork
	case i%8 == 1:
		e.Kind, e.Signal = trace.Signal, novel
	case i%8 == 2:
		e.Syscall, e.Errno, e.Unsupported = "syscall_"+novel, "ENOSYS", trace.NoSyscall
	case i%8 == 3:
		e.Code, e.Paths = novel, []string{"/proc/x" + novel + strings.Repeat("/long", 60)}
	case i%8 == 4:
		e.Program = novel
	}
	return e
}

// collectFlood returns the heap that was live after each tenth of the events.
func collectFlood(t testing.TB, events int) (*Report, []uint64) {
	var heap []uint64
	seen := 0
	r, err := Collect(newFlood(events), func(*trace.Event) {
		if seen++; seen%(events/10) == 0 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heap = append(heap, stats.HeapAlloc)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	exact := r.Total.Calls == uint64(events/8*6)
	if first, last := heap[4], heap[9]; !exact || last > first+256<<10 {
		t.Errorf("counted %d calls in %d events, and the heap grew from %d to %d bytes in their second half", r.Total.Calls, events, first, last)
	}
	return r, heap
}

func TestAGuestCannotGrowTheTables(t *testing.T) {
	r, _ := collectFlood(t, 200_000)
	warnings := strings.Join(r.Warnings, "\n")
	for _, table := range []string{
		"syscalls that Linux does not have", "errnos", "programs", "syscalls by program", "codes", "paths", "unsupported requests", "signals", "processes",
	} {
		if !strings.Contains(warnings, "the table of "+table+" was cut") {
			t.Errorf("no warning about %s in:\n%s", table, warnings)
		}
	}
	same(t, "syscalls, none of Linux's being cut", len(r.Syscalls), len(syscalls.List())+maxStrange)
	same(t, "bytes of a long path", len(r.Paths[0].Name), maxText)
	same(t, "a full report read again", read(t, []byte(written(t, r, JSON))), r)
}

// The time includes making the trace.
func BenchmarkTenMillionEvents(b *testing.B) {
	const events = 10_000_000
	var heap []uint64
	for b.Loop() {
		_, heap = collectFlood(b, events)
	}
	b.ReportMetric(float64(b.N*events)/b.Elapsed().Seconds(), "events/s")
	b.ReportMetric(float64(heap[0])/(1<<20), "MiB-after-1M")
	b.ReportMetric(float64(heap[9])/(1<<20), "MiB-after-10M")
}

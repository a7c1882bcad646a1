package monitor

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/tracing"
)

// TraceOptions are the values of --trace-only, --deny and --fake.
type TraceOptions struct{ Only, Deny, Fake []string }

// A tracer has the feeds of a monitor's container.
type tracer struct {
	TraceOptions

	// The trace goes to each of these that is not nil. file is the monitor's to close.
	out  io.Writer
	file *os.File

	feeds sync.WaitGroup
	err   error // of out; it is set before feeds is done
}

// TraceTo has the container's trace written to out, unless that is nil. It comes before Create.
func (m *Monitor) TraceTo(out io.Writer) { m.tracer.out = out }

// KeepTrace is TraceTo for a file of tracing.Create, or nil, which it takes over.
func (m *Monitor) KeepTrace(file *os.File) { m.tracer.file = file }

// beginTrace follows the creation of a container. named says that other commands know its ID.
func (m *Monitor) beginTrace(c *Container, named bool) error {
	t := &m.tracer
	if t.out == nil && t.file == nil {
		return nil
	}
	feed, err := tracing.Open(m.client, m.id, t.Only)
	if err != nil {
		return m.explain(err)
	}
	if feed.Header.Command = tracing.Command(c.Guest.Process.Args); named {
		feed.Header.Container = m.id
	}
	var out tracing.Output
	switch {
	case t.file == nil:
		out, err = tracing.JSON(t.out, feed.Header)
	case t.out == nil:
		out, err = tracing.Replace(t.file, feed.Header)
	default:
		out, err = tracing.Replace(t.file, feed.Header, t.out)
	}
	if err != nil {
		feed.Close()
		return fmt.Errorf("trace: %w", err)
	}
	feed.Failed = func(err error) { m.Tell(fmt.Sprintf("the program goes on without its trace: %v", err)) }
	t.feeds.Go(func() {
		lost, err := feed.Run(out)
		if t.err = err; lost != "" {
			m.Tell("the trace is incomplete: " + lost)
		}
	})
	return nil
}

// end waits for the last events of a container that has ended. It may be called again.
func (t *tracer) end() error {
	t.feeds.Wait()
	if t.file != nil {
		t.err, t.file = cmp.Or(t.err, t.file.Close()), nil
	}
	if t.err != nil {
		return fmt.Errorf("the trace is incomplete: %w", t.err)
	}
	return nil
}

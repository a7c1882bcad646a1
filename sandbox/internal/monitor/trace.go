package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/tracing"
	"github.com/redoubt-sandbox/redoubt/trace"
)

const readerPatience = 2 * time.Second

// TraceOptions are the values of --trace-only, --deny and --fake.
type TraceOptions struct{ Only, Deny, Fake []string }

// A tracer has the feeds of a monitor's container.
type tracer struct {
	TraceOptions

	// The trace goes to each of these that is not nil. file is the monitor's to close.
	out  io.Writer
	file *os.File
	hear func(*trace.Event)

	fed   bool // there has been a feed
	feeds sync.WaitGroup
	err   error // of out; it is set before feeds is done

	// impatience has a value once the user, or the time limit, has asked for the end.
	impatience chan struct{}
	abandoned  bool
}

// TraceTo has the container's trace written to out, unless that is nil. It comes before Create.
func (m *Monitor) TraceTo(out io.Writer) { m.tracer.out = out }

// KeepTrace is TraceTo for a file of tracing.Create, or nil, which it takes over.
func (m *Monitor) KeepTrace(file *os.File) { m.tracer.file = file }

// OnTrace has hear called with each event of the container's trace, which it must not keep. It
// comes before Create. hear may be nil.
func (m *Monitor) OnTrace(hear func(*trace.Event)) { m.tracer.hear = hear }

// Traces reports whether the trace has been given a place to go.
func (m *Monitor) Traces() bool {
	return m.tracer.out != nil || m.tracer.file != nil || m.tracer.hear != nil
}

// follow runs a feed, which end then waits for.
func (t *tracer) follow(run func()) {
	t.fed = true
	t.feeds.Go(run)
}

// beginTrace follows the creation of a container. named says that other commands know its ID.
func (m *Monitor) beginTrace(c *Container, named bool) error {
	t := &m.tracer
	if !m.Traces() {
		return nil
	}
	feed, err := tracing.Open(m.client, m.id, t.Only)
	if err != nil {
		return m.explain(err)
	}
	if feed.Header.Command = tracing.Command(c.Guest.Process.Args); named {
		feed.Header.Container = m.id
	}
	out, err := t.outputs(feed.Header)
	if err != nil {
		feed.Close()
		return fmt.Errorf("trace: %w", err)
	}
	feed.Failed = func(err error) { m.Tell(fmt.Sprintf("the program goes on without its trace: %v", err)) }
	t.follow(func() {
		lost, err := feed.Run(out)
		if t.err = err; lost != "" {
			m.Tell("the trace is incomplete: " + lost)
		}
	})
	return nil
}

func (t *tracer) outputs(header trace.Header) (all tracing.Outputs, err error) {
	var out tracing.Output
	if t.file != nil {
		out, err = tracing.Replace(t.file, header)
		all = append(all, out)
	}
	if t.out != nil && err == nil {
		out, err = tracing.Live(t.out, header)
		all = append(all, out)
	}
	if t.hear != nil {
		all = append(all, tracing.Func(t.hear))
	}
	return all, err
}

// hurry keeps a reader that has stopped from holding this process for ever. A function of
// this process's own is always waited for, so that it is never called after the end.
func (t *tracer) hurry() {
	if t.hear != nil {
		return
	}
	select {
	case t.impatience <- struct{}{}:
	default:
	}
}

// relax forgets a hurry that the guest has outlived.
func (t *tracer) relax() {
	select {
	case <-t.impatience:
	default:
	}
}

// drained waits for the feeds, or after a hurry for readerPatience.
func (t *tracer) drained() bool {
	if !t.fed {
		return true
	}
	done := make(chan struct{})
	go func() {
		t.feeds.Wait()
		close(done)
	}()
	for late := (<-chan time.Time)(nil); ; {
		select {
		case <-done:
			return true
		case <-t.impatience:
			late = cmp.Or(late, time.After(readerPatience))
		case <-late:
			return false
		}
	}
}

// end waits for the last events of a container that has ended. It may be called again.
func (t *tracer) end() error {
	if t.abandoned = t.abandoned || !t.drained(); t.abandoned {
		return errors.New("the trace is incomplete: its reader has stopped taking events")
	}
	if t.file != nil {
		t.err, t.file = cmp.Or(t.err, tracing.Close(t.file)), nil
	}
	if t.err != nil {
		return fmt.Errorf("the trace is incomplete: %w", t.err)
	}
	return nil
}

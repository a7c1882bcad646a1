package boot

import (
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/trace"
)

const (
	// A batch of events is sent when it has traceBatch bytes, or is traceDelay old.
	traceBatch = 64 << 10
	traceDelay = 50 * time.Millisecond

	// traceBacklog is how many unsent bytes stall the container.
	traceBacklog = 1 << 20

	// tracePatience is how long a container's end waits for readers. They still get
	// the rest if the Sentry lives on.
	tracePatience = 2 * time.Second
)

// A traceStream is a observer.Sink that sends batches of lines to the host's side.
type traceStream struct {
	socket *os.File
	start  time.Time
	due    chan struct{}
	timer  *time.Timer
	behind atomic.Bool // changes under mu

	mu      sync.Mutex
	pending []byte
	events  int64
	stalled map[*kernel.Task]bool
}

func newTraceStream(socket int, header trace.Header) *traceStream {
	s := &traceStream{
		socket: os.NewFile(uintptr(socket), "trace"), start: header.Start, due: make(chan struct{}, 1),
		pending: header.AppendJSON(nil), stalled: map[*kernel.Task]bool{},
	}
	s.timer = time.AfterFunc(0, s.hurry)
	return s
}

func (s *traceStream) hurry() {
	select {
	case s.due <- struct{}{}:
	default:
	}
}

// Record implements observer.Sink.
func (s *traceStream) Record(e *trace.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.pending) == 0 {
		s.timer.Reset(traceDelay)
	}
	s.pending = e.AppendJSON(s.pending)
	if e.Kind != trace.Blocked {
		s.events++
	}
	if len(s.pending) >= traceBatch || e.Kind == trace.Exec {
		s.hurry()
	}
	if len(s.pending) >= traceBacklog {
		s.behind.Store(true)
	}
}

// Pace implements observer.Sink.
func (s *traceStream) Pace(t *kernel.Task) {
	if !s.behind.Load() {
		return
	}
	s.mu.Lock()
	s.stalled[t] = true
	s.mu.Unlock()
	t.Stall(func() bool { return !s.behind.Load() })
	s.mu.Lock()
	delete(s.stalled, t)
	s.mu.Unlock()
}

// take swaps the pending lines for room for more, and lets the tasks go on.
func (s *traceStream) take(room []byte) (batch []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	batch, s.pending = s.pending, room[:0]
	s.behind.Store(false)
	for t := range s.stalled {
		t.Unstall()
	}
	return batch
}

// run sends the trace until the container has ended or the reader wants no more.
func (s *traceStream) run(ended <-chan struct{}, detach func()) {
	defer s.socket.Close()
	unwanted := make(chan struct{})
	go func() {
		_, _ = s.socket.Read(make([]byte, 1)) // Nothing comes but the end.
		close(unwanted)
	}()
	var batch []byte
	for open := true; open; {
		select {
		case <-s.due:
			batch = s.take(batch)
			_, err := s.socket.Write(batch)
			open = err == nil
		case <-unwanted:
			open = false
		case <-ended:
			open = false
		}
	}
	detach()
	s.timer.Stop()
	end := trace.Event{Kind: trace.End, Time: time.Since(s.start), Events: s.events}
	_, _ = s.socket.Write(end.AppendJSON(s.take(nil))) // A reader that misses it says so.
}

// traceStreams are those of one container. They are under its life, until it has stopped.
type traceStreams struct {
	header  trace.Header
	ended   chan struct{} // nil if there has been none
	running sync.WaitGroup
}

func (all *traceStreams) serve(s *traceStream, detach func()) {
	if all.ended == nil {
		all.ended = make(chan struct{})
	}
	ended := all.ended
	all.running.Go(func() { s.run(ended, detach) })
}

// end follows the container's last event.
func (all *traceStreams) end() {
	if all.ended == nil {
		return
	}
	close(all.ended)
	all.ended = nil
	sent := make(chan struct{})
	go func() {
		all.running.Wait()
		close(sent)
	}()
	select {
	case <-sent:
	case <-time.After(tracePatience):
	}
}

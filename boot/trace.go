package boot

import (
	"time"

	"github.com/sirupsen/logrus"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/syscalls/observer"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// observe sets up the container's experiment and --strace, before it has a process.
func (c *container) observe(config *Container) error {
	experiment, err := observer.NewExperiment(config.Deny, config.Fake)
	if err != nil {
		return err
	}
	c.observer = observer.New(c.table, c.group, c.namespaces.PID, experiment)
	c.traces.header = trace.Header{Deny: config.Deny, Fake: config.Fake}
	if !c.config.Strace {
		return nil
	}
	only, err := observer.Select(c.config.StraceOnly)
	if err == nil {
		c.attach(&observer.Tracer{Sink: straceSink{c.log}, Only: only, Start: time.Now()})
	}
	return err
}

func (c *container) attach(tracer *observer.Tracer) {
	c.observer.Attach(tracer, func(t *kernel.Task) []string { return arguments(t, observer.MaxExecArgs+1) })
}

// A straceSink logs each event at once, so that it is in order with the guest's output.
type straceSink struct{ log *logrus.Logger }

func (s straceSink) Record(e *trace.Event) { s.log.Info(string(e.AppendText(nil))) }
func (straceSink) Pace(*kernel.Task)       {}

// trace answers opTrace.
func (s *session) trace(request *message) error {
	body, err := decode[traceBody](request)
	if err != nil {
		return err
	}
	only, err := observer.Select(body.Only)
	if err != nil {
		return err
	}
	c, err := s.find(body.ID)
	if err != nil {
		return err
	}
	c.life.Lock()
	defer c.life.Unlock()
	if c.stopped {
		return c.notRunning()
	}
	header := c.traces.header
	header.Start, header.Attached = time.Now(), c.started
	stream := newTraceStream(request.takeFD(), header)
	tracer := &observer.Tracer{Sink: stream, Only: only, Start: header.Start}
	c.attach(tracer)
	c.traces.serve(stream, func() { c.observer.Detach(tracer) })
	return nil
}

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/adhoc"
)

// A Sandbox is a running kernel with its files and its network. Its methods may be called
// at the same time.
type Sandbox struct {
	inner *adhoc.Sandbox

	dismiss sync.Once

	// done is closed once all is given back. why and fault are set by then.
	done  chan struct{}
	why   error // it ended, unless it was asked to
	fault error // of the runtime's own
}

// Start is [Runtime.Start] with the default Runtime.
func Start(ctx context.Context, config Config) (*Sandbox, error) {
	return new(Runtime).Start(ctx, config)
}

// Start makes a sandbox that waits for commands. It gets none of the caller's streams or
// signals. ctx bounds only the start, which may pull an image. The caller must call Close.
func (r *Runtime) Start(ctx context.Context, config Config) (*Sandbox, error) {
	flags, options, err := config.translate(r)
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	options.Idle = true
	inner, err := adhoc.Start(ctx, flags, options, config.listeners())
	if err != nil {
		return nil, classify(err)
	}
	s := &Sandbox{inner: inner, done: make(chan struct{})}
	go s.await()
	return s, nil
}

func (s *Sandbox) await() {
	defer close(s.done)
	defer s.inner.Close()
	exit, err := s.inner.Wait()
	switch s.fault = err; {
	case s.inner.Monitor.TimedOut():
		s.why = fmt.Errorf("%w: %w", ErrClosed, ErrTimedOut)
	case err != nil:
		s.why = fmt.Errorf("%w: %w", ErrClosed, err)
	case exit.Status != 0:
		s.why = fmt.Errorf("%w: it was killed", ErrClosed)
	}
}

// Close kills every process of the sandbox. It returns when all that the sandbox had on the
// host is given back, and its last event has been heard. An error means that an audit log
// or a trace is incomplete, or that the runtime failed. Close may be called again.
func (s *Sandbox) Close() error {
	s.dismiss.Do(s.inner.Monitor.Dismiss)
	<-s.done
	return s.fault
}

// Wait returns once the sandbox has ended. The error is nil if it was asked to, by Close or by
// `redoubt kill`, and otherwise is [ErrClosed] and says why.
func (s *Sandbox) Wait() error {
	<-s.done
	return s.why
}

// explain tells the end of the sandbox from a call's own failure.
func (s *Sandbox) explain(err error) error {
	if errors.Is(err, boot.ErrGone) || errors.Is(err, boot.ErrNotRunning) || errors.Is(err, boot.ErrNoContainer) ||
		err != nil && s.inner.Monitor.Ending() {
		// A Sentry that only says so does not get to keep its caller waiting.
		_ = s.Close()
		return cmp.Or(s.why, ErrClosed)
	}
	return classify(err)
}

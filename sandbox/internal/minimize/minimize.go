// Package minimize finds which of a workload's syscalls it can do without, by running
// it again and again with some denied or faked. It is not an API.
//
// The method is that of Loupe (ASPLOS 2024): try each syscall alone.
// Removals that work alone may fail together, so no set is reported unless the
// workload has passed with exactly that set.
package minimize

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/surface"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// Options say how to search.
type Options struct {
	// Jobs is how many trials run side by side.
	Jobs int
	// Runs is how often the unchanged workload, and each combination, must pass.
	Runs int
	// Timeout bounds a trial. If it is 0, it comes from the time of the unchanged workload.
	Timeout time.Duration
}

const (
	baselineTimeout = time.Minute
	// A trial may take this multiple of the slowest unchanged run, and this much more.
	timeoutFactor, timeoutSlack = 5, 3 * time.Second
)

// Rules say what becomes of each syscall that is not carried out.
type Rules map[string]trace.Mark

// A Workload can be run many times at once.
type Workload interface {
	// Try runs it in a fresh sandbox. An error is no fault of the workload's.
	Try(ctx context.Context, rules Rules, timeout time.Duration) (Outcome, error)
}

// An Outcome is how a trial went.
type Outcome struct {
	// Failure is empty if it passed. Log is the end of what it said, escaped.
	Failure, Log string
	// Output must be the same in all trials that pass.
	Output string
	Needs  surface.Needs
	Took   time.Duration
}

type search struct {
	Options
	workload Workload
	progress *Progress
	output   string
	result   Result
}

// Run searches. Every trial has ended when it returns.
func Run(ctx context.Context, w Workload, options Options, progress *Progress) (*Result, error) {
	defer progress.clear()
	s := &search{Options: options, workload: w, progress: progress}
	for _, step := range []func(context.Context) error{s.baseline, s.tryEach, s.combine, s.confirmProfile} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	s.result.Runs, s.result.Timeout = s.Runs, s.Timeout
	return &s.result, nil
}

// try runs trials side by side. The first error ends them all.
func (s *search) try(ctx context.Context, timeout time.Duration, trials []Rules) ([]Outcome, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s.progress.expect(len(trials))
	outcomes, slots := make([]Outcome, len(trials)), make(chan struct{}, s.Jobs)
	var running sync.WaitGroup
	for i, rules := range trials {
		if slots <- struct{}{}; ctx.Err() != nil {
			break
		}
		s.result.Trials++
		running.Go(func() {
			var err error
			if outcomes[i], err = s.workload.Try(ctx, rules, timeout); err != nil {
				fail(err)
			}
			s.progress.advance()
			<-slots
		})
	}
	running.Wait()
	return outcomes, context.Cause(ctx)
}

// judge is try, once the output to expect is known.
func (s *search) judge(ctx context.Context, trials []Rules) ([]Outcome, error) {
	outcomes, err := s.try(ctx, s.Timeout, trials)
	for i, o := range outcomes {
		if o.Failure == "" && o.Output != s.output {
			outcomes[i].Failure = "other output"
		}
	}
	return outcomes, err
}

// baseline runs the unchanged workload, on a machine as busy as it will be later.
func (s *search) baseline(ctx context.Context) error {
	s.progress.begin("running it unchanged")
	timeout := s.Timeout
	if timeout == 0 {
		timeout = baselineTimeout
	}
	outcomes, err := s.try(ctx, timeout, make([]Rules, max(s.Runs, s.Jobs)))
	if err != nil {
		return err
	}
	if failed := slices.DeleteFunc(slices.Clone(outcomes), func(o Outcome) bool { return o.Failure == "" }); len(failed) > 0 {
		return baselineError(failed, len(outcomes), timeout)
	}
	s.output, s.result.profile = outcomes[0].Output, surface.Needs{}
	var slowest time.Duration
	for _, o := range outcomes {
		if o.Output != s.output {
			return errors.New("the workload is flaky: its output differs from run to run; say with --check what a good run prints")
		}
		slowest = max(slowest, o.Took)
		s.result.profile.Add(o.Needs)
	}
	if s.Timeout == 0 {
		s.Timeout = (timeoutFactor*slowest + timeoutSlack).Round(100 * time.Millisecond)
	}
	for _, name := range slices.Sorted(maps.Keys(s.result.profile)) {
		s.result.Syscalls = append(s.result.Syscalls, Syscall{Name: name})
	}
	return nil
}

func baselineError(failed []Outcome, runs int, timeout time.Duration) error {
	text := "the workload fails with nothing denied: " + failed[0].Failure
	if len(failed) < runs {
		text = fmt.Sprintf("the workload is flaky: %d of %d runs failed with nothing denied: %s", len(failed), runs, failed[0].Failure)
	}
	if failed[0].Failure == timedOut {
		text += fmt.Sprintf(" after %v; raise --trial-timeout, or give a server a --client", timeout)
	}
	if failed[0].Log != "" {
		text += "; it said: " + failed[0].Log
	}
	return errors.New(text)
}

func (s *search) tryEach(ctx context.Context) error {
	s.progress.begin("denying and faking each syscall")
	var trials []Rules
	for _, call := range s.result.Syscalls {
		trials = append(trials, Rules{call.Name: trace.Denied}, Rules{call.Name: trace.Faked})
	}
	outcomes, err := s.judge(ctx, trials)
	for i := range s.result.Syscalls {
		s.result.Syscalls[i].Denied, s.result.Syscalls[i].Faked = outcomes[2*i].Failure, outcomes[2*i+1].Failure
	}
	return err
}

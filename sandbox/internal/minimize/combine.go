package minimize

import (
	"context"
	"maps"
	"slices"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/surface"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// A removal is a syscall that might be done without, and the ways to try in order.
type removal struct {
	name string
	ways []trace.Mark
}

// A combination is rules under which the workload passed, and what it then called.
type combination struct {
	rules Rules
	needs surface.Needs
}

// extend adds as many removals to c as it can, by halving a set that fails. So no
// one more can be added, though another choice might have given a larger set.
func (s *search) extend(ctx context.Context, c *combination, removals []removal) error {
	if len(removals) == 0 {
		return nil
	}
	rules := Rules{}
	maps.Copy(rules, c.rules)
	for _, r := range removals {
		rules[r.name] = r.ways[0]
	}
	needs, err := s.confirm(ctx, rules)
	switch {
	case err != nil:
		return err
	case needs != nil:
		*c = combination{rules, needs}
		return nil
	case len(removals) > 1:
		half := len(removals) / 2
		if err := s.extend(ctx, c, removals[:half]); err != nil {
			return err
		}
		return s.extend(ctx, c, removals[half:])
	case len(removals[0].ways) > 1:
		return s.extend(ctx, c, []removal{{removals[0].name, removals[0].ways[1:]}})
	}
	return nil
}

// confirm returns what the workload calls under rules, or nil unless it passes every time.
func (s *search) confirm(ctx context.Context, rules Rules) (surface.Needs, error) {
	needs := surface.Needs{}
	for left := s.Runs; left > 0; left -= s.Jobs {
		outcomes, err := s.judge(ctx, slices.Repeat([]Rules{rules}, min(left, s.Jobs)))
		for _, o := range outcomes {
			if err != nil || o.Failure != "" {
				return nil, err
			}
			needs.Add(o.Needs)
		}
	}
	return needs, nil
}

// combine removes all that it can at once. The workload may then fall back on
// syscalls that it did not call before, and those are tried in their turn.
func (s *search) combine(ctx context.Context) error {
	s.progress.begin("confirming them together")
	var removals []removal
	for _, call := range s.result.Syscalls {
		if ways := call.ways(); len(ways) > 0 {
			removals = append(removals, removal{call.Name, ways})
		}
	}
	var c combination
	for len(removals) > 0 {
		if err := s.extend(ctx, &c, removals); err != nil {
			return err
		}
		removals = nil
		for _, name := range slices.Sorted(maps.Keys(c.needs)) {
			if !slices.ContainsFunc(s.result.Syscalls, func(call Syscall) bool { return call.Name == name }) {
				s.result.Syscalls = append(s.result.Syscalls, Syscall{Name: name, Fallback: true})
				removals = append(removals, removal{name, []trace.Mark{trace.Denied, trace.Faked}})
			}
		}
	}
	for i, call := range s.result.Syscalls {
		s.result.Syscalls[i].Together = c.rules[call.Name]
	}
	return nil
}

// confirmProfile finds a set of its own. A profile cannot deny what the runtime needs,
// and must not fake: a program that believes that setuid worked goes on as root.
func (s *search) confirmProfile(ctx context.Context) error {
	s.progress.begin("confirming the profile")
	var removals []removal
	for _, call := range s.result.Syscalls {
		if slices.Contains(call.ways(), trace.Denied) && !surface.InEveryProfile(call.Name) {
			removals = append(removals, removal{call.Name, []trace.Mark{trace.Denied}})
		}
	}
	var c combination
	err := s.extend(ctx, &c, removals)
	for name := range c.rules {
		delete(s.result.profile, name)
	}
	s.result.profile.Add(c.needs)
	return err
}

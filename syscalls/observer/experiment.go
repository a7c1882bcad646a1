package observer

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/syscalls"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// An Experiment answers some of one container's calls in the kernel's stead.
type Experiment struct {
	// rules has each syscall's, the narrowest first.
	rules [syscalls.TableSize][]*rule
}

type rule struct {
	trace.Rule

	// If it has a Code, a call must pick that one of codes.
	codes syscalls.Codes
	code  uint64

	calls atomic.Uint64
}

// NewExperiment reads the values of --deny and --fake. It returns nil if there are none.
func NewExperiment(deny, fake []string) (*Experiment, error) {
	if len(deny)+len(fake) == 0 {
		return nil, nil
	}
	x := new(Experiment)
	for _, text := range deny {
		if err := x.add(trace.Denied, text); err != nil {
			return nil, fmt.Errorf("--deny %s: %w", text, err)
		}
	}
	for _, text := range fake {
		if err := x.add(trace.Faked, text); err != nil {
			return nil, fmt.Errorf("--fake %s: %w", text, err)
		}
	}
	return x, nil
}

func (x *Experiment) add(mark trace.Mark, text string) (err error) {
	r := new(rule)
	if r.Rule, err = trace.ParseRule(mark, text); err != nil {
		return err
	}
	number, ok := syscalls.Number(r.Syscall)
	if !ok {
		return fmt.Errorf("there is no syscall %q; `redoubt syscalls` lists them", r.Syscall)
	}
	if r.Code != "" {
		if err := r.findCode(number); err != nil {
			return err
		}
	}
	for _, other := range x.rules[number] {
		same := other.codes == r.codes && other.code == r.code && other.Nth == r.Nth
		if same && (other.Mark != r.Mark || other.Errno != r.Errno || other.Result != r.Result) {
			return fmt.Errorf("those calls are already %s by the rule %s", other.Mark, other.Rule)
		}
	}
	x.rules[number] = append(x.rules[number], r)
	slices.SortStableFunc(x.rules[number], func(a, b *rule) int { return cmp.Compare(b.narrowness(), a.narrowness()) })
	return nil
}

func (r *rule) findCode(number kernel.SyscallNumber) error {
	var ok bool
	if r.codes, ok = syscalls.CodesOf(number); !ok {
		return fmt.Errorf("%s has no codes", r.Syscall)
	}
	if r.code, ok = r.codes.Parse(r.Code); !ok {
		return fmt.Errorf("%s has no code %q; use a name such as %s, or a number", r.Syscall, r.Code, r.codes.Example())
	}
	return nil
}

func (r *rule) narrowness() (n int) {
	if r.Nth != 0 {
		n += 2
	}
	if r.Code != "" {
		n++
	}
	return n
}

// answer counts a call, and returns the rule that answers it, or nil.
func (x *Experiment) answer(call *kernel.Syscall) (found *rule) {
	if x == nil || call.Foreign || call.Number >= syscalls.TableSize {
		return nil
	}
	for _, r := range x.rules[call.Number] {
		if r.Code != "" && r.codes.Of(new(call.Args)) != r.code {
			continue
		}
		if due := r.Nth == 0 || r.calls.Add(1) == r.Nth; due && found == nil {
			found = r
		}
	}
	return found
}

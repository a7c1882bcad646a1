package minimize

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/surface"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// A model is a Workload with no sandbox. Trials are numbered from 1.
type model struct {
	run           func(trial int, rules Rules) (calls string, o Outcome)
	trials, alive atomic.Int32
	fail          error
}

func (m *model) Try(_ context.Context, rules Rules, _ time.Duration) (Outcome, error) {
	defer m.alive.Add(-1)
	if m.alive.Add(1) > 2 {
		return Outcome{}, errors.New("more trials than jobs")
	}
	calls, o := m.run(int(m.trials.Add(1)), rules)
	o.Needs = surface.Needs{}
	for name := range strings.FieldsSeq(calls) {
		if o.Needs[name] = 0; rules[name] == trace.Denied {
			o.Needs[name] = unix.ENOSYS
		}
	}
	if len(rules) > 0 {
		return o, m.fail
	}
	return o, nil
}

func (m *model) search(t *testing.T) (*Result, error) {
	return Run(t.Context(), m, Options{Jobs: 2, Runs: 3}, &Progress{Out: io.Discard})
}

func failIf(failed bool) Outcome {
	if failed {
		return Outcome{Failure: "status 1"}
	}
	return Outcome{}
}

func TestRemovalsThatInteractAreRepaired(t *testing.T) {
	m := &model{run: func(_ int, r Rules) (string, Outcome) {
		calls := "read dup dup2 setsid sync uname getuid geteuid pipe2"
		if r["pipe2"] == trace.Denied {
			calls += " pipe"
		}
		o := failIf(r["read"] != "" || // is needed
			r["dup"] != "" && r["dup2"] != "" || // either will do
			r["setsid"] == trace.Denied || // must seem to work
			r["getuid"] == trace.Denied && r["geteuid"] == trace.Denied || // one must seem to work
			r["pipe2"] == trace.Faked || r["pipe2"] != "" && r["pipe"] != "") // falls back
		if r["uname"] == trace.Faked {
			o.Output = "garbage"
		}
		return calls, o
	}}
	result, err := m.search(t)
	if err != nil {
		t.Fatal(err)
	}
	const failed = "status 1"
	if diff := cmp.Diff([]Syscall{
		{Name: "dup", Together: trace.Denied},
		{Name: "dup2"},
		{Name: "geteuid", Together: trace.Denied},
		{Name: "getuid", Together: trace.Faked},
		{Name: "pipe2", Faked: failed, Together: trace.Denied},
		{Name: "read", Denied: failed, Faked: failed},
		{Name: "setsid", Denied: failed, Together: trace.Faked},
		{Name: "sync", Together: trace.Denied},
		{Name: "uname", Faked: "other output", Together: trace.Denied},
		{Name: "pipe", Fallback: true},
	}, result.Syscalls); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	const denied = unix.ENOSYS
	if diff := cmp.Diff(surface.Needs{
		"read": 0, "dup2": 0, "getuid": 0, "setsid": 0, "pipe": 0, "dup": denied, "geteuid": denied, "pipe2": denied, "sync": denied, "uname": denied,
	}, result.profile); diff != "" {
		t.Errorf("profile: -want +got:\n%s", diff)
	}

	var csv strings.Builder
	if err := result.WriteCSV(&csv); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(csv.String(), "\n")
	for number, want := range map[int]string{
		unix.SYS_READ: "Y,N,N,N", unix.SYS_SETSID: "Y,Y,N,N", unix.SYS_UNAME: "Y,N,Y,N", unix.SYS_DUP2: "Y,N,N,Y", unix.SYS_PIPE: "N,N,N,N", 400: "N,N,N,N",
	} {
		if want = strconv.Itoa(number) + "," + want; lines[number+1] != want {
			t.Errorf("got %q, want %q", lines[number+1], want)
		}
	}
}

func TestAPassByLuckIsNotConfirmed(t *testing.T) {
	var lucky atomic.Bool
	result, err := (&model{run: func(_ int, r Rules) (string, Outcome) {
		return "sync", failIf(len(r) > 0 && lucky.Swap(true))
	}}).search(t)
	if err != nil || len(result.Syscalls[0].ways()) != 1 || result.Syscalls[0].Together != "" || result.profile["sync"] != 0 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestABadBaselineIsReported(t *testing.T) {
	for want, outcome := range map[string]func(trial int) Outcome{
		"fails with nothing denied: status 1; it said: no": func(int) Outcome { return Outcome{Failure: "status 1", Log: "no"} },
		"flaky: 1 of 3 runs failed":                        func(trial int) Outcome { return failIf(trial == 2) },
		"flaky: its output differs":                        func(trial int) Outcome { return Outcome{Output: strconv.Itoa(trial)} },
		"give a server a --client":                         func(int) Outcome { return Outcome{Failure: timedOut} },
	} {
		m := &model{run: func(trial int, _ Rules) (string, Outcome) { return "read", outcome(trial) }}
		if _, err := m.search(t); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestASandboxThatCannotStartIsNoVerdict(t *testing.T) {
	m := &model{run: func(int, Rules) (string, Outcome) { return "read write close", Outcome{} }, fail: errors.New("no namespaces")}
	if _, err := m.search(t); err != m.fail || m.alive.Load() != 0 {
		t.Errorf("got %v, with %d trials still running", err, m.alive.Load())
	}
}

// Package hooks runs the programs that a bundle names for the steps of a
// container's life. It is not an API.
package hooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// maxOutput is how much of a failed hook's output its error shows.
const maxOutput = 2 << 10

// OutputPatience is how long a hook's children may keep its output open.
const OutputPatience = time.Second

// Run runs hooks in order, on the host and from the calling thread, until one
// fails. kind is their field in config.json.
func Run(kind string, hooks []specs.Hook, state specs.State) error {
	for i, hook := range hooks {
		if err := runAndExplain(kind, i, hook, state); err != nil {
			return err
		}
	}
	return nil
}

// RunAll is Run for hooks whose failure stops nothing.
func RunAll(kind string, hooks []specs.Hook, state specs.State, warn func(error)) {
	for i, hook := range hooks {
		if err := runAndExplain(kind, i, hook, state); err != nil {
			warn(err)
		}
	}
}

func runAndExplain(kind string, index int, hook specs.Hook, state specs.State) error {
	var output Output
	return Explain(kind, index, hook, run(hook, state, &output), &output)
}

// ErrTimeout is a hook that was killed for taking longer than it may.
var ErrTimeout = errors.New("it ran past its timeout")

// Timeout is that of a hook which has one, cut to what a Duration holds.
func Timeout(hook specs.Hook) time.Duration {
	return min(time.Duration(*hook.Timeout), math.MaxInt64/time.Second) * time.Second
}

// Explain makes one line of a hook's failure, if there is one.
func Explain(kind string, index int, hook specs.Hook, err error, output *Output) error {
	if err == nil {
		return nil
	}
	if text := strings.Join(strings.Fields(string(output.kept)), " "); text != "" {
		err = fmt.Errorf("%w: %s", err, text)
	}
	return fmt.Errorf("hooks.%s[%d] (%s): %w", kind, index, hook.Path, err)
}

func run(hook specs.Hook, state specs.State, output *Output) error {
	input, err := json.Marshal(state)
	if err != nil {
		return err
	}
	ctx := context.Background()
	if hook.Timeout != nil {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, Timeout(hook))
		defer cancel()
	}
	cmd := exec.CommandContext(ctx, hook.Path)
	if len(hook.Args) > 0 {
		cmd.Args = hook.Args
	}
	// As under runc, a hook that is given no environment has the runtime's.
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = hook.Env, bytes.NewReader(input), output, output
	if state.Status != specs.StateStopped {
		cmd.Dir = state.Bundle
	}
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, OutputPatience
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	switch err = cmd.Run(); {
	case errors.Is(err, exec.ErrWaitDelay):
		return nil
	case err != nil && ctx.Err() != nil:
		return ErrTimeout
	}
	return err
}

// Output keeps the end of what a hook prints.
type Output struct{ kept []byte }

// Write implements io.Writer.
func (o *Output) Write(text []byte) (int, error) {
	o.kept = append(o.kept, text...)
	o.kept = o.kept[max(0, len(o.kept)-maxOutput):]
	return len(text), nil
}

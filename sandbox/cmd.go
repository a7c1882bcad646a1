package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
)

// killPatience is how long the Sentry gets to end a command whose context has.
const killPatience = 5 * time.Second

// maxStderr bounds ExitError.Stderr.
const maxStderr = 64 << 10

// A Cmd is a command in a sandbox. It is like an [os/exec.Cmd], and runs only once.
type Cmd struct {
	// Args has the program and its arguments. A name without a slash is looked for in
	// the sandbox's PATH.
	Args []string

	// Env has NAME=VALUE for variables to set on top of the sandbox's own. A secret
	// keeps its placeholder.
	Env []string

	// Dir is the folder to start in, if not the sandbox's own, from which a relative one starts.
	Dir string

	// A stream that is nil is the null device. An [*os.File] that is a regular file, a pipe or
	// a socket is passed as it is. Any other, a terminal too, is copied through a pipe. Wait
	// waits for those copies to end, but stops that from a terminal. If Stdout and Stderr are equal, they share one.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	box     *Sandbox
	ctx     context.Context
	streams streams

	started, waited bool
	process         *monitor.Companion
	exited          atomic.Bool
	unwatch         func() bool
	interrupted     chan struct{} // closed once the end of ctx has been acted on
}

// Command returns a command that is ready to run. If ctx ends before the command has, its
// process group is killed and its streams are cut off, and the sandbox goes on. Otherwise
// what it leaves in the background lives until the sandbox ends.
func (s *Sandbox) Command(ctx context.Context, name string, args ...string) *Cmd {
	return &Cmd{Args: append([]string{name}, args...), box: s, ctx: ctx}
}

// Run is Start and then Wait.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Start starts the command, and Wait must follow. The error may be [ErrNotFound],
// [ErrCannotRun], [ErrClosed] or that of the context.
func (c *Cmd) Start() error {
	if c.started || c.box == nil {
		return errors.New("a command comes from Sandbox.Command, and starts only once")
	}
	c.started = true
	err := c.spawn()
	if c.streams.sent(); err != nil {
		c.streams.close()
		return err
	}
	c.streams.copy()
	c.interrupted = make(chan struct{})
	c.unwatch = context.AfterFunc(c.ctx, c.interrupt)
	return nil
}

func (c *Cmd) spawn() error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	inner := c.box.inner
	process, err := inner.Command(c.Args, c.Env, c.Dir)
	if err != nil {
		return err
	}
	streams, err := c.streams.open(c.Stdin, c.Stdout, c.Stderr)
	if err != nil {
		return err
	}
	if err := inner.CheckStreams(streams); err != nil {
		return err
	}
	c.process, err = inner.Monitor.Spawn(c.ctx, process, streams)
	return c.box.explain(inner.Explain(err, c.Args))
}

// interrupt does not depend on a Sentry that answers.
func (c *Cmd) interrupt() {
	defer close(c.interrupted)
	hung := time.AfterFunc(killPatience, c.process.Close)
	defer hung.Stop()
	if c.process.Signal(boot.ToGroup, syscall.SIGKILL) == nil {
		_, _ = c.process.Wait()
	}
	c.process.Close()
	c.streams.cut()
}

// Wait returns once the command has ended and its streams are copied. The error is nil if it
// exited with 0, and otherwise an [*ExitError], that of the context, [ErrClosed], or that of a stream.
func (c *Cmd) Wait() error {
	if c.process == nil || c.waited {
		return errors.New("a command is waited for once, after it has started")
	}
	c.waited = true
	defer c.process.Close()
	exit, err := c.process.Wait()
	c.exited.Store(true)
	copied := c.streams.wait(c.ctx.Done(), c.box.done)
	interrupted := !c.unwatch()
	if interrupted {
		<-c.interrupted
	}
	switch c.streams.close(); {
	case interrupted:
		return c.ctx.Err()
	case err != nil:
		return c.box.explain(err)
	case exit.Signal == syscall.SIGKILL && c.process.Stranded():
		return c.box.explain(boot.ErrNotRunning)
	case exit.Status != 0:
		return &ExitError{Status: int(exit.Status), Signal: exit.Signal}
	}
	return copied
}

// PID returns the ID that a started command has in the sandbox, as events give it, or else 0.
func (c *Cmd) PID() int {
	if c.process == nil {
		return 0
	}
	return int(c.process.PID)
}

// Signal sends a signal to a started command's process, and may be called during Wait. If
// that process has ended, the error is [os.ErrProcessDone].
func (c *Cmd) Signal(signal os.Signal) error {
	number, ok := signal.(syscall.Signal)
	if !ok {
		return fmt.Errorf("%v is not a signal of Linux", signal)
	} else if c.process == nil {
		return errors.New("the command has not started")
	}
	err := os.ErrProcessDone
	if !c.exited.Load() {
		err = c.process.Signal(boot.ToProcess, number)
	}
	if errors.Is(err, boot.ErrGone) || errors.Is(err, boot.ErrNotRunning) {
		return os.ErrProcessDone
	}
	return err
}

// Output runs the command, and returns its standard output. The guest chooses how much
// that is: to bound it, set Stdout instead.
func (c *Cmd) Output() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("the command has a Stdout already")
	}
	var out bytes.Buffer
	var stderr prefix
	c.Stdout, c.Stderr = &out, cmp.Or[io.Writer](c.Stderr, &stderr)
	err := c.Run()
	if exit, ok := errors.AsType[*ExitError](err); ok {
		exit.Stderr = stderr
	}
	return out.Bytes(), err
}

// CombinedOutput is Output for standard output and standard error together.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	if c.Stdout != nil || c.Stderr != nil {
		return nil, errors.New("the command has a Stdout or a Stderr already")
	}
	var out bytes.Buffer
	c.Stdout, c.Stderr = &out, &out
	err := c.Run()
	return out.Bytes(), err
}

// A prefix keeps the start of what it is given.
type prefix []byte

func (p *prefix) Write(data []byte) (int, error) {
	*p = append(*p, data[:min(len(data), maxStderr-len(*p))]...)
	return len(data), nil
}

// StdinPipe makes the command's input a pipe, and returns its other end, which Wait closes.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	if c.Stdin != nil || c.started {
		return nil, errors.New("the command has a Stdin already, or has started")
	}
	guest, near, err := c.streams.pipe(toGuest)
	if err != nil {
		return nil, err
	}
	c.Stdin = guest
	return near, nil
}

// StdoutPipe makes the command's output a pipe, and returns its other end. Wait closes that, so read it first.
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stdout) }

// StderrPipe is [Cmd.StdoutPipe] for standard error.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stderr) }

func (c *Cmd) outputPipe(stream *io.Writer) (io.ReadCloser, error) {
	if *stream != nil || c.started {
		return nil, errors.New("the command has that stream already, or has started")
	}
	guest, near, err := c.streams.pipe(fromGuest)
	if err != nil {
		return nil, err
	}
	*stream = guest
	return near, nil
}

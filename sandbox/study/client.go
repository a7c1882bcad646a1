package study

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/syscalls"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// ClientOptions say how to put a server to work.
type ClientOptions struct {
	// Script, if not empty, runs in the server's sandbox, with no tracing and no experiment.
	Script string
	// After is the syscall of the server's that starts it.
	After string
	// Stop is the signal that the server gets when the script has ended.
	Stop string
}

// stopLimit is what Docker gives a container to stop in.
const stopLimit = 10 * time.Second

// A client drives one server.
type client struct {
	ClientOptions
	stop   unix.Signal
	stdout io.Writer

	ready, serverEnded, done chan struct{}
	isReady                  bool // set by watch, which has ended before outcome
	copying                  sync.WaitGroup

	// These are set before done is closed.
	started, killed bool
	exit            boot.Exit
	err             error
}

// newClient returns nil if there is no script.
func newClient(o ClientOptions) (*client, error) {
	if o.Script == "" {
		return nil, nil
	}
	stop := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(o.Stop), "SIG"))
	if stop == 0 {
		return nil, fmt.Errorf("--stop: there is no signal %q; use a name such as TERM", o.Stop)
	} else if !slices.ContainsFunc(syscalls.List(), func(d syscalls.Description) bool { return d.Name == o.After }) {
		return nil, fmt.Errorf("--client-after: there is no syscall %q", o.After)
	}
	return &client{ClientOptions: o, stop: stop, ready: make(chan struct{}), serverEnded: make(chan struct{}), done: make(chan struct{})}, nil
}

// watch takes a call that failed too, as the server may go on without it, and one that waits.
func (c *client) watch(e *trace.Event) {
	if !c.isReady && e.Syscall == c.After {
		c.isReady = true
		close(c.ready)
	}
}

// run runs the script as the user, and in the folder, of the server, and then stops that.
func (c *client) run(m *monitor.Monitor, server boot.Process) {
	defer close(c.done)
	select {
	case <-c.ready:
	case <-c.serverEnded:
		return
	}
	script := server
	script.Args, script.Unobserved = []string{"sh", "-c", c.Script}, true
	c.started = true
	c.exit, c.err = c.runScript(m, script)
	m.Signal(c.stop)
	select {
	case <-c.serverEnded:
	case <-time.After(stopLimit):
		c.killed = true
		m.Signal(unix.SIGKILL)
	}
}

// runScript gives it no input, and pipes for its output, so that it holds no terminal.
// The output is all written when copying is done, at the latest when the sandbox ends.
func (c *client) runScript(m *monitor.Monitor, script boot.Process) (boot.Exit, error) {
	var streams boot.Streams
	var guests []*os.File
	closeGuests := func() {
		for _, file := range guests {
			file.Close()
		}
	}
	for stream, out := range []io.Writer{nil, c.stdout, os.Stderr} {
		read, write, err := os.Pipe()
		if err != nil {
			closeGuests()
			return boot.Exit{}, err
		}
		guests, streams.Standard[stream] = append(guests, write), int(write.Fd())
		if out == nil {
			guests, streams.Standard[stream] = append(guests, read), int(read.Fd())
			continue
		}
		c.copying.Go(func() {
			defer read.Close()
			_, _ = io.Copy(out, read) // The process then gets EPIPE.
		})
	}
	process, err := m.Spawn(context.Background(), script, streams)
	if closeGuests(); err != nil {
		return boot.Exit{}, err
	}
	defer process.Close()
	return process.Wait()
}

// outcome judges a run whose server has ended with a status.
func (c *client) outcome(server int) (status int, err error) {
	close(c.serverEnded)
	<-c.done
	c.copying.Wait()
	switch {
	case !c.isReady:
		return max(server, 1), fmt.Errorf("the program ended with status %d and never called %s, so the client did not start", server, c.After)
	case boot.ProgramStatus(c.err) != 0:
		return boot.ProgramStatus(c.err), fmt.Errorf("start the client: %w", c.err)
	case !c.started || c.err != nil || c.exit.Signal == unix.SIGKILL:
		// The end of a sandbox kills all that is in it.
		return max(server, 1), fmt.Errorf("the client did not finish: the program ended with status %d", server)
	case c.exit.Status != 0:
		return int(c.exit.Status), fmt.Errorf("the client failed with status %d", c.exit.Status)
	case c.killed:
		return server, fmt.Errorf("the program was killed, %v after %s; choose another signal with --stop", stopLimit, unix.SignalName(c.stop))
	case server == 128+int(c.stop):
		return 0, nil
	}
	return server, nil
}

package boot

import (
	"errors"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/tty"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A console relays the master of the first process's terminal to the supervisor.
type console struct {
	master *tty.Master
	relay  *os.File
	typed  func() // called after each piece of input

	finish, finished chan struct{}
}

// openConsole returns the guest's end.
func (s *sentry) openConsole() (*vfs.File, error) {
	at, err := s.tree.resolve("/dev/pts")
	if err != nil {
		return nil, err
	}
	devpts, ok := at.Filesystem().(*tty.Devpts)
	if !ok {
		return nil, errors.New("it is not a devpts mount")
	}
	master, err := devpts.NewConsole(&s.config.Process.Credentials, s.config.Terminal.Settings, s.config.Terminal.Size)
	if err != nil {
		return nil, err
	}
	master.OnDemand(sync.OnceFunc(func() { s.send(Message{Kind: InputWanted}) }))
	file, err := s.tree.context.Open(s.tree.root, vfs.Path{From: at, Name: strconv.Itoa(master.Index())}, unix.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	s.console = &console{master: master, relay: s.relay, typed: s.reportStop, finish: make(chan struct{}), finished: make(chan struct{})}
	go s.console.relayOutput()
	return file, nil
}

func (c *console) relayOutput() {
	defer close(c.finished)
	entry, readable := waiter.NewChannelEntry(waiter.ReadableEvents)
	c.master.Subscribe(&entry)
	defer c.master.Unsubscribe(&entry)
	buffer := make([]byte, 32<<10)
	for last := false; ; {
		// An error is an empty terminal, or one that nobody has open just now.
		if n, _ := c.master.Read(nil, buffer); n > 0 {
			_, _ = c.relay.Write(buffer[:n]) // If the supervisor has gone, so will this process.
			continue
		}
		if last {
			return
		}
		select {
		case <-readable:
		case <-c.finish:
			last = true
		}
	}
}

// relayInput hangs the terminal up when the user's own has been.
func (c *console) relayInput() {
	defer c.master.Close()
	entry, writable := waiter.NewChannelEntry(waiter.WritableEvents)
	c.master.Subscribe(&entry)
	defer c.master.Unsubscribe(&entry)
	buffer := make([]byte, 4096)
	for {
		n, err := c.relay.Read(buffer)
		if err != nil {
			return
		}
		for typed := buffer[:n]; len(typed) > 0; typed = typed[n:] {
			if n, err = c.master.Write(nil, typed); err != nil {
				<-writable
			}
		}
		c.typed()
	}
}

// drain returns once all output so far is on its way to the supervisor.
func (c *console) drain() {
	close(c.finish)
	<-c.finished
}

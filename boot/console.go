package boot

import (
	"errors"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/tty"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// lastOutput bounds what is relayed after a process has ended. It is more than a
// terminal holds, and is reached only if other processes go on writing.
const lastOutput = 256 << 10

// A console relays the master of a process's terminal to the host.
type console struct {
	master *tty.Master
	relay  *os.File
	typed  func() // called after each piece of input

	finish, finished chan struct{}
}

// openConsole takes the relay out of the request, and returns the guest's end.
func (p *process) openConsole(context *vfs.Context, owner *auth.Credentials, spec *Terminal, request *message) (*vfs.File, error) {
	root := p.container.builder()
	at, err := context.Resolve(root, vfs.Path{Name: "/dev/pts"})
	if err != nil {
		return nil, err
	}
	devpts, ok := at.Filesystem().(*tty.Devpts)
	if !ok {
		return nil, errors.New("it is not a devpts mount")
	} else if len(request.fds) == 0 {
		return nil, errMalformed
	}
	master, err := devpts.NewConsole(owner, spec.Settings, spec.Size)
	if err != nil {
		return nil, err
	}
	file, err := context.Open(root, vfs.Path{From: at, Name: strconv.Itoa(master.Index())}, unix.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		master.Close()
		return nil, err
	}
	master.OnDemand(sync.OnceFunc(func() { go p.lifeline.tell(opInputWanted, "") }))
	p.console = &console{
		master: master, relay: os.NewFile(uintptr(request.takeFD()), "terminal"), typed: p.reportStop,
		finish: make(chan struct{}), finished: make(chan struct{}),
	}
	return file, nil
}

// begin starts relaying for a process that exists, and otherwise closes the console.
func (c *console) begin(spawned bool) {
	if !spawned {
		c.relay.Close()
		c.master.Close()
		return
	}
	go c.relayOutput()
	go c.relayInput()
}

func (c *console) relayOutput() {
	defer close(c.finished)
	entry, readable := waiter.NewChannelEntry(waiter.ReadableEvents)
	c.master.Subscribe(&entry)
	defer c.master.Unsubscribe(&entry)
	buffer := make([]byte, 32<<10)
	for last, left := false, lastOutput; left > 0; {
		select {
		case <-c.finish:
			last = true
		default:
		}
		// An error is an empty terminal, or one that nobody has open just now.
		if n, _ := c.master.Read(nil, buffer); n > 0 {
			_, _ = c.relay.Write(buffer[:n]) // If the other end has gone, the input's end hangs up.
			if last {
				left -= n
			}
			continue
		}
		if last {
			return
		}
		select {
		case <-readable:
		case <-c.finish:
		}
	}
}

// relayInput hangs the terminal up when the user's own has been, or the relay is closed.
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
			if n, err = c.master.Write(nil, typed); err == nil {
				continue
			}
			select {
			case <-writable:
			case <-c.finished:
				return
			}
		}
		c.typed()
	}
}

// end returns once all output so far is on its way to the host.
func (c *console) end() {
	close(c.finish)
	<-c.finished
	c.relay.Close()
}

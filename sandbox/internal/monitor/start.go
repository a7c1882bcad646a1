package monitor

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// A Container is all that a monitor needs to make one.
type Container struct {
	Guest   boot.Container
	Files   gofer.Config
	Network Network

	// Timeout, if not 0, is how long it may live.
	Timeout time.Duration

	// Prepare, if not nil, is called with the host processes of the container,
	// before they have done anything for it. The Sentry, if it is one, is first.
	Prepare func(pids []int) error
	// Adopt, if not nil, is called with one that starts later: the broker.
	Adopt func(pid int) error
}

// Network says which network a sandbox's first container has.
type Network struct {
	Mode network.Mode

	// Namespace is the path of the container's network namespace, if it has one.
	Namespace string
	// These are as in network.Request.
	Fresh, Shared, Rootless bool
	Fence                   *network.Fence
}

// Create makes the guest a container, which waits for Start. The record is nil for
// one that no other command can reach.
func (m *Monitor) Create(c *Container, record *state.Container) error {
	m.id, m.warden.timeout = c.Guest.ID, c.Timeout
	c.Guest.Deny, c.Guest.Fake = m.tracer.Deny, m.tracer.Fake
	if err := m.beginRecord(c); err != nil {
		return err
	}
	files, err := gofer.Socketpair()
	if err != nil {
		return err
	}
	defer unix.Close(files[0])

	// The gofer and the Sentry start side by side.
	var others sync.WaitGroup
	var goferError error
	others.Go(func() {
		defer unix.Close(files[1])
		goferError = m.startGofer(c, files[1])
	})
	others.Go(func() { m.signals = m.catchSignals() })
	first := record == nil || record.Sandbox == ""
	if first {
		err = m.awaitSentry()
	} else {
		m.dropSentry()
		var socket int
		if socket, err = dial(record); err == nil {
			m.connect(socket)
		}
	}
	others.Wait()
	if err = cmp.Or(err, goferError); err != nil {
		return err
	}
	if c.Prepare != nil {
		if err := c.Prepare(m.children()); err != nil {
			return err
		}
	}
	if first {
		// This fails only if the Sentry has died, which the client reports.
		_ = m.config.Write(m.configPipe)
		m.log.Debug("sent the configuration")
		if err := m.attachNetwork(c.Network, c.Adopt); err != nil {
			return err
		}
	}
	if record != nil {
		if err := m.answer(record); err != nil {
			return err
		}
	}
	err = m.withStreams(&c.Guest.Process, func(streams boot.Streams) error { return m.client.Create(&c.Guest, files[0], streams) })
	if err != nil {
		m.log.Debugf("the gofer said: %q", m.readGoferReport())
		return err
	}
	if err := m.beginTrace(c, record != nil); err != nil {
		return err
	}
	return m.armRecord()
}

func (m *Monitor) children() []int {
	if m.sentry == nil {
		return []int{m.gofer.PID}
	}
	return []int{m.sentry.PID, m.gofer.PID}
}

func (m *Monitor) attachNetwork(n Network, adopt func(pid int) error) (err error) {
	if n.Mode == network.None {
		return nil
	}
	request := network.Request{
		Mode: n.Mode, Fresh: n.Fresh, Shared: n.Shared, Rootless: n.Rootless,
		Fence: n.Fence, Adopt: adopt, Resident: m.role != background, Log: m.log,
	}
	if n.Namespace != "" {
		if request.Namespace, err = os.Open(n.Namespace); err != nil {
			return fmt.Errorf("network namespace: %w", err)
		}
		defer request.Namespace.Close()
	}
	if n.Fence != nil {
		request.Audit = new(network.Audit)
		if request.Audit.Socket, request.Audit.All, err = m.auditSocket(); err != nil {
			return err
		}
	}
	if m.network, err = network.Attach(request); err != nil || m.network.Parcel == nil {
		return err
	}
	defer m.network.Parcel.Close()
	if n.Fence != nil {
		return m.explain(m.client.Offer(int(m.network.Parcel.Fd())))
	}
	return m.explain(m.client.Connect(int(m.network.Parcel.Fd())))
}

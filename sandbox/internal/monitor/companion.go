package monitor

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Companion is one more process in the guest's container. Its monitor may be in Wait meanwhile.
type Companion struct {
	PID boot.PID

	id     string
	client *boot.Client
}

// newChannel returns one more client of the Sentry.
func (m *Monitor) newChannel(ctx context.Context) (*boot.Client, error) {
	near, far, err := boot.NewChannel()
	if err != nil {
		return nil, err
	}
	client, attached := boot.NewClient(near, boot.Events{Notice: m.Tell}), make(chan error, 1)
	go func() {
		err := m.client.Attach(far)
		unix.Close(far)
		attached <- err
	}()
	select {
	case err = <-attached:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return client, nil
}

// Spawn starts a Companion that has no terminal. ctx bounds only the wait for the Sentry.
func (m *Monitor) Spawn(ctx context.Context, p boot.Process, streams boot.Streams) (*Companion, error) {
	client, err := m.newChannel(ctx)
	if err != nil {
		return nil, err
	}
	p.Terminal = nil
	inTime := context.AfterFunc(ctx, client.Close)
	pid, err := client.Exec(m.id, &p, streams)
	if !inTime() {
		err = ctx.Err()
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return &Companion{pid, m.id, client}, nil
}

// Wait returns how the process ended.
func (c *Companion) Wait() (boot.Exit, error) { return c.client.Wait(c.id, c.PID) }

// Signal sends a signal to the process, or to its group.
func (c *Companion) Signal(to boot.Target, sig unix.Signal) error {
	return c.client.Signal(c.id, to, c.PID, sig)
}

// Stranded reports whether its container has ended, or is being killed.
func (c *Companion) Stranded() bool {
	phase, err := c.client.Phase(c.id)
	return err != nil || phase == boot.PhaseStopped
}

// Close kills the process, unless it has ended, and lets the Sentry forget it.
func (c *Companion) Close() { c.client.Close() }

// Open opens one of the guest's regular files, as a process like p would.
func (m *Monitor) Open(p *boot.Process, name string, flags vfs.OpenFlags, mode vfs.Mode) (*boot.File, error) {
	client, err := m.newChannel(context.Background())
	if err != nil {
		return nil, err
	}
	file, err := client.Open(m.id, p, name, flags, mode)
	if err != nil {
		client.Close()
	}
	return file, err
}

// Signal sends a signal to the guest's first process.
func (m *Monitor) Signal(sig unix.Signal) { m.signal(boot.ToProcess, sig) }

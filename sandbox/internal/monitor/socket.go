package monitor

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// acceptPause follows a failure to accept, such as a want of descriptors.
const acceptPause = 10 * time.Millisecond

// answer lets other commands wait for the container and, if it is the first of its
// sandbox, reach the Sentry.
func (m *Monitor) answer(record *state.Container) (err error) {
	if m.exit, err = record.ExpectExit(); err != nil || record.Sandbox != "" {
		return err
	}
	return m.listen(record, func(connection int) {
		// The other command sees a failure as the end of its connection.
		if err := m.client.Attach(connection); err != nil {
			m.log.Debugf("pass a connection to the Sentry: %v", err)
		}
	})
}

// listen calls serve with each connection to the container's socket, and closes it.
func (m *Monitor) listen(record *state.Container, serve func(connection int)) (err error) {
	if m.listener, err = record.Listen(); err != nil {
		return err
	}
	raw, err := m.listener.SyscallConn()
	if err != nil {
		return err
	}
	go func() {
		for {
			var connection int
			var err error
			if closed := raw.Read(func(socket uintptr) bool {
				connection, _, err = unix.Accept4(int(socket), unix.SOCK_CLOEXEC)
				return err != unix.EAGAIN
			}); closed != nil {
				return
			} else if err != nil {
				time.Sleep(acceptPause)
				continue
			}
			serve(connection)
			unix.Close(connection)
		}
	}()
	return nil
}

// dial returns a socket that leads to a container's Sentry.
func dial(c *state.Container) (int, error) {
	if c.Sandbox != "" {
		c = &state.Container{Path: c.Sandbox}
	}
	socket, err := c.Dial()
	if errors.Is(err, unix.ECONNREFUSED) || errors.Is(err, unix.ENOENT) {
		return -1, boot.ErrGone
	} else if err != nil {
		return -1, fmt.Errorf("reach the sandbox through %s: %w", c.Path, err)
	}
	if err := unix.SetNonblock(socket, true); err != nil {
		unix.Close(socket)
		return -1, err
	}
	return socket, nil
}

// Dial returns a client of a container's Sentry, for a command that is no monitor.
func Dial(c *state.Container) (*boot.Client, error) {
	socket, err := dial(c)
	if err != nil {
		return nil, err
	}
	return boot.NewClient(socket, boot.Events{}), nil
}

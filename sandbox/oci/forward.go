package oci

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// ForwardStream connects to a Unix socket on the host, and leaves the Sentry to
// relay between it and a TCP port on the container's loopback.
func (r *Runtime) ForwardStream(id, path string, port uint16) error {
	return r.with("forward to", id, func(c *state.Container) error {
		return ask(c, func(client *boot.Client) error {
			stream, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: path})
			if err != nil {
				return err
			}
			defer stream.Close() //nolint:errcheck // The Sentry has its own copy.
			return forward(client, id, port, stream)
		})
	})
}

// ForwardPort relays each connection to a port of the host's loopback to a port of the
// container's, until the container stops. It calls listening with the host's address.
func (r *Runtime) ForwardPort(id string, local, port uint16, listening func(address string)) error {
	return r.with("forward to", id, func(c *state.Container) error {
		return ask(c, func(client *boot.Client) error {
			listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(local)})
			if err != nil {
				return err
			}
			defer listener.Close() //nolint:errcheck // Nothing is lost with a listener.
			listening(listener.Addr().String())
			go func() {
				for !c.Life.EndsWithin(time.Hour) {
				}
				_ = listener.Close()
			}()
			for {
				stream, err := listener.AcceptTCP()
				if errors.Is(err, net.ErrClosed) {
					return nil
				} else if err != nil {
					return err
				}
				if err := forward(client, id, port, stream); err != nil {
					r.warn(err)
				}
				_ = stream.Close()
			}
		})
	})
}

func forward(client *boot.Client, id string, port uint16, stream syscall.Conn) error {
	raw, err := stream.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = client.Forward(id, port, int(fd)) }); closed != nil {
		return closed
	} else if err != nil {
		return fmt.Errorf("port %d: %w", port, err)
	}
	return nil
}

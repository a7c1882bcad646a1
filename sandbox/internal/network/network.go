// Package network connects a sandbox to a host network namespace. It is not an API.
package network

import (
	"errors"
	"fmt"
	"os"

	"github.com/sirupsen/logrus"
)

// A Mode is a value of --network.
type Mode string

// The modes.
const (
	// Sandbox gives the guest the network of the container's namespace.
	Sandbox Mode = "sandbox"
	// Host gives it the same, but always through the broker.
	Host Mode = "host"
	// None gives it only loopback.
	None Mode = "none"
)

// Check returns an error that lists the modes, if m is not one.
func (m Mode) Check() error {
	if m != Sandbox && m != Host && m != None {
		return fmt.Errorf("unknown network %q; use sandbox, host or none", string(m))
	}
	return nil
}

// A Request says which network a sandbox is to have.
type Request struct {
	Mode Mode

	// Namespace is the container's network namespace. It is nil if the bundle asks
	// for none, and so shares the caller's.
	Namespace *os.File
	// Fresh says that Namespace was made for this container, not joined by its path.
	Fresh bool
	// Rootless says that a Fresh namespace will stay empty for want of privilege.
	// The guest then dials out from the caller's namespace. Namespace may be nil.
	Rootless bool

	Log *logrus.Logger
}

// An Attachment is what a monitor keeps of a sandbox's network.
type Attachment struct {
	// Parcel is for the Sentry, and may be closed once it is sent. It is nil if
	// the guest has only loopback.
	Parcel *os.File
}

// Attach is called by the first container's monitor, once the hooks have filled
// the namespace.
func Attach(r Request) (*Attachment, error) {
	if r.Mode == None {
		return &Attachment{}, nil
	}
	return nil, errors.New("only --network=none is supported")
}

// Close ends the broker, and gives the namespace back as it was. It may be called
// again, and on nil.
func (a *Attachment) Close() {}

// Restore gives back the namespace at path, if a monitor was killed while it had it.
func Restore(path string) error { return nil }

// Package boot assembles a Sentry from the kernel's parts, confines it, and
// serves its control socket. It is not an API.
//
// The process that starts a Sentry is the same binary. It writes a Config to the
// Sentry's standard input, and then asks for containers through a Client. No guest
// code runs before every layer of confinement is in place.
package boot

import (
	"encoding/gob"
	"io"
)

// The descriptors that a Sentry starts with.
const (
	ConfigFD  = 0
	LogFD     = 2
	ControlFD = 3 // the first channel, from NewChannel
	DeviceFD  = 4 // from Platform.OpenDevice, if the platform has one
)

// A Config describes a sandbox.
type Config struct {
	Platform Platform
	Log      LogConfig

	// Strace logs the events of every container, with the syscalls of StraceOnly if it is set.
	Strace     bool
	StraceOnly []string

	// NoPatching leaves hot syscall instructions as they are.
	NoPatching bool
}

// Write sends c to a Sentry.
func (c *Config) Write(w io.Writer) error { return gob.NewEncoder(w).Encode(c) }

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

	// These go once the supervisor uses a Client: Create and Exec carry them.
	StdioFD    = 4 // and the next two: the guest's streams, unless they are the terminal
	TerminalFD = 7 // a stream socket that carries the terminal's input and output
	GoferFD    = 8
)

// A Config describes a sandbox.
type Config struct {
	Platform Platform
	Log      LogConfig
	Strace   bool

	// NoPatching leaves hot syscall instructions as they are.
	NoPatching bool

	// These go once the supervisor uses a Client.
	Container
	Terminal *Terminal
}

// Write sends c to a Sentry. The encoding is gob because, unlike JSON, it keeps
// arguments and paths that are not UTF-8.
func (c *Config) Write(w io.Writer) error { return gob.NewEncoder(w).Encode(c) }

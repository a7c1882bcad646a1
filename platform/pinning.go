package platform

import (
	"golang.org/x/sys/unix"
)

// A Pinner is a Thread that can be kept on some of the host's processors.
type Pinner interface {
	// Pin keeps cpus, which must not change. Anyone may call it, also after Release.
	// A thread that this one makes must be pinned too.
	Pin(cpus *unix.CPUSet)
}

// Package devices is the character devices that hold no state (null, zero,
// full, random and urandom), and the usual contents of /dev. It is not an API.
package devices

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Null is the number of /dev/null.
const Null vfs.Device = 1<<8 | 3

// Linux's numbers for the other devices.
const (
	zeroDevice    vfs.Device = 1<<8 | 5
	fullDevice    vfs.Device = 1<<8 | 7
	randomDevice  vfs.Device = 1<<8 | 8
	urandomDevice vfs.Device = 1<<8 | 9
	ttyDevice     vfs.Device = 5 << 8 // whose driver is in package tty
)

// Register gives v the drivers of this package.
func Register(v *vfs.VFS) {
	for device, ops := range map[vfs.Device]vfs.FileOps{
		Null: null{}, zeroDevice: zero{}, fullDevice: full{}, randomDevice: random{}, urandomDevice: urandom{},
	} {
		v.RegisterCharDevice(device, func(vfs.Caller, vfs.Location, vfs.OpenFlags) (vfs.FileOps, error) { return ops, nil })
	}
}

// sink is what the devices share: writes vanish, and the offset means nothing.
type sink struct{}

func (sink) Close() {}

func (sink) WriteAt(_ vfs.Caller, src []byte, _ int64) (int, error) { return len(src), nil }

func (sink) SeekTo(vfs.Caller, int64, int64, vfs.Whence) (int64, error) { return 0, nil }

type null struct {
	vfs.AlwaysReady
	sink
}

func (null) ReadAt(vfs.Caller, []byte, int64) (int, error) { return 0, nil }

type zeros struct {
	vfs.AlwaysReady
	sink
}

func (zeros) ReadAt(_ vfs.Caller, dst []byte, _ int64) (int, error) {
	clear(dst)
	return len(dst), nil
}

type zero struct{ zeros }

func (zero) Backing(vfs.Caller, bool) (platform.HostFD, error) { return platform.Anonymous, nil }

type full struct{ zeros }

func (full) WriteAt(vfs.Caller, []byte, int64) (int, error) { return 0, unix.ENOSPC }

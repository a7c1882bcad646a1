package devices

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Populate makes the devices, links and mount points that every /dev has,
// except those whose names dev has already. Call it before dev is mounted: it
// goes behind the name cache.
func Populate(c vfs.Caller, dev vfs.Directory) error {
	device := func(number vfs.Device) vfs.NewNode { return vfs.NewNode{Mode: unix.S_IFCHR | 0o666, Rdev: number} }
	link := func(target string) vfs.NewNode { return vfs.NewNode{Mode: unix.S_IFLNK | 0o777, Target: target} }
	for _, entry := range []struct {
		name string
		node vfs.NewNode
	}{
		{"null", device(Null)},
		{"zero", device(zeroDevice)},
		{"full", device(fullDevice)},
		{"random", device(randomDevice)},
		{"urandom", device(urandomDevice)},
		{"tty", device(ttyDevice)},
		{"ptmx", link("pts/ptmx")},
		{"fd", link("/proc/self/fd")},
		{"stdin", link("/proc/self/fd/0")},
		{"stdout", link("/proc/self/fd/1")},
		{"stderr", link("/proc/self/fd/2")},
		{"pts", vfs.NewNode{Mode: unix.S_IFDIR | 0o755}},
		{"shm", vfs.NewNode{Mode: unix.S_IFDIR | 0o1777}},
	} {
		_, err := dev.Lookup(c, entry.name)
		if errors.Is(err, unix.ENOENT) {
			_, err = dev.Create(c, entry.name, entry.node)
		}
		if err != nil {
			return fmt.Errorf("create /dev/%s: %w", entry.name, err)
		}
	}
	return nil
}

// Package sysfs is a small /sys: the network interfaces, one node of memory, and the
// processors that the sandbox may use, each shown as a core of one package. It is not an API.
package sysfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// New returns a /sys that shows k and its network.
func New(k *kernel.Kernel, network socket.Network) vfs.Filesystem {
	cpu := textfs.Dir("cpu", func() []textfs.Node { return processors(k.Processors()) })
	return textfs.New(k.VFS(), "sysfs", unix.SYSFS_MAGIC, textfs.DirOf("",
		textfs.DirOf("class", interfaceLinks(network)),
		textfs.DirOf("block"), textfs.DirOf("dev", textfs.DirOf("block")), // a sandbox has no disks
		textfs.DirOf("kernel", memorySettings()),
		textfs.DirOf("devices", textfs.DirOf("system", cpu, memoryNodes(k)), textfs.DirOf("virtual", interfaceDevices(network))),
		textfs.DirOf("fs", textfs.DirOf("cgroup")), // engines mount here
	))
}

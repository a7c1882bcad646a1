// Package sysfs is a small /sys: the network interfaces, and the processors that
// the sandbox may use, each shown as a core of one package. It is not an API.
package sysfs

import (
	"strconv"
	"unsafe"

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

// processors describes /sys/devices/system/cpu. Processors keep the host's
// numbers, so those that the sandbox may not use are present and offline.
func processors(online kernel.ProcessorSet) []textfs.Node {
	var possible, offline unix.CPUSet
	var nodes []textfs.Node
	for cpu := 0; len(nodes) < (*unix.CPUSet)(&online).Count(); cpu++ {
		possible.Set(cpu)
		if (*unix.CPUSet)(&online).IsSet(cpu) {
			nodes = append(nodes, processor(cpu, online))
		} else {
			offline.Set(cpu)
		}
	}
	return append(nodes,
		textfs.Constant("online", online.String()),
		textfs.Constant("offline", kernel.ProcessorSet(offline).String()),
		textfs.Constant("possible", kernel.ProcessorSet(possible).String()),
		textfs.Constant("present", kernel.ProcessorSet(possible).String()),
		textfs.Constant("kernel_max", 8*int(unsafe.Sizeof(possible))-1),
	)
}

func processor(cpu int, all kernel.ProcessorSet) textfs.Node {
	topology := textfs.Dir("topology", func() []textfs.Node {
		alone := only(cpu)
		return []textfs.Node{
			textfs.Constant("core_id", cpu),
			textfs.Constant("physical_package_id", 0),
			textfs.Constant("core_cpus", alone.Mask()),
			textfs.Constant("core_cpus_list", alone.String()),
			textfs.Constant("package_cpus", all.Mask()),
			textfs.Constant("package_cpus_list", all.String()),
			textfs.Constant("thread_siblings", alone.Mask()),
			textfs.Constant("thread_siblings_list", alone.String()),
			textfs.Constant("core_siblings", all.Mask()),
			textfs.Constant("core_siblings_list", all.String()),
		}
	})
	return textfs.DirOf("cpu"+strconv.Itoa(cpu), textfs.Constant("online", 1), topology, caches(cpu, all))
}

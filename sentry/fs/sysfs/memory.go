package sysfs

import (
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// memoryNodes describes /sys/devices/system/node: one node has everything.
func memoryNodes(k *kernel.Kernel) textfs.Node {
	return textfs.Dir("node", func() []textfs.Node {
		const localDistance = 10
		all := k.Processors()
		nodes := []textfs.Node{textfs.DirOf("node0",
			textfs.Constant("cpumap", all.Mask()), textfs.Constant("cpulist", all.String()), textfs.Constant("distance", localDistance),
		)}
		for _, name := range []string{"possible", "online", "has_cpu", "has_memory", "has_normal_memory"} {
			nodes = append(nodes, textfs.Constant(name, 0))
		}
		return nodes
	})
}

// memorySettings describes /sys/kernel/mm. Whether huge pages are used is up to the host.
func memorySettings() textfs.Node {
	return textfs.DirOf("mm", textfs.DirOf("transparent_hugepage", textfs.Constant("hpage_pmd_size", 2<<20)))
}

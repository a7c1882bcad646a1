package sysfs

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/cpu"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func only(processor int) kernel.ProcessorSet {
	var set unix.CPUSet
	set.Set(processor)
	return kernel.ProcessorSet(set)
}

// caches describes what cpuid tells of a processor's caches. The first two
// levels are shown as its own, and the others as shared by all.
func caches(processor int, all kernel.ProcessorSet) textfs.Node {
	return textfs.Dir("cache", func() (nodes []textfs.Node) {
		const intelLeaf, amdLeaf, mostCaches = 4, cpu.Extended + 0x1d, 8
		leaf := uint32(intelLeaf)
		if cpu.ID(cpu.Extended, 0)[cpu.EAX] >= amdLeaf {
			leaf = amdLeaf
		}
		for index := range mostCaches {
			id := cpu.ID(leaf, uint32(index))
			kind, level := id[cpu.EAX]&3, int(id[cpu.EAX]>>5&7)
			if kind == 0 {
				break
			}
			line, partitions, ways, sets := int(id[cpu.EBX]&0xfff+1), int(id[cpu.EBX]>>12&0x3ff+1), int(id[cpu.EBX]>>22+1), int(id[cpu.ECX]+1)
			sharers := all
			if level <= 2 {
				sharers = only(processor)
			}
			nodes = append(nodes, textfs.DirOf("index"+strconv.Itoa(index),
				textfs.Constant("level", level),
				textfs.Constant("type", [...]string{1: "Data", "Instruction", "Unified"}[kind]),
				textfs.Constant("size", strconv.Itoa(line*partitions*ways*sets>>10)+"K"),
				textfs.Constant("coherency_line_size", line),
				textfs.Constant("physical_line_partition", partitions),
				textfs.Constant("ways_of_associativity", ways),
				textfs.Constant("number_of_sets", sets),
				textfs.Constant("shared_cpu_map", sharers.Mask()),
				textfs.Constant("shared_cpu_list", sharers.String()),
			))
		}
		return nodes
	})
}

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

package sysfs

import (
	"strconv"
	"unsafe"

	"github.com/redoubt-sandbox/redoubt/internal/cpu"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// processors describes /sys/devices/system/cpu. Processors keep the host's
// numbers, so those that the sandbox may not use are present and offline.
func processors(online kernel.ProcessorSet) []textfs.Node {
	var possible, offline kernel.ProcessorSet
	var nodes []textfs.Node
	for n := 0; len(nodes) < online.Count(); n++ {
		possible.Add(n)
		if online.Has(n) {
			nodes = append(nodes, processor(n, online))
		} else {
			offline.Add(n)
		}
	}
	return append(nodes,
		textfs.Constant("online", online.String()),
		textfs.Constant("offline", offline.String()),
		textfs.Constant("possible", possible.String()),
		textfs.Constant("present", possible.String()),
		textfs.Constant("kernel_max", 8*int(unsafe.Sizeof(possible))-1),
	)
}

func processor(n int, all kernel.ProcessorSet) textfs.Node {
	topology := textfs.Dir("topology", func() []textfs.Node {
		alone := only(n)
		return []textfs.Node{
			textfs.Constant("core_id", n),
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
	return textfs.DirOf("cpu"+strconv.Itoa(n), textfs.Constant("online", 1), topology, caches(n, all))
}

func only(processor int) (set kernel.ProcessorSet) {
	set.Add(processor)
	return set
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

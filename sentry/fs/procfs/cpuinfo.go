package procfs

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/cpu"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// A processor is what cpuid tells the guest too.
type processor struct {
	vendor, name, flags       string
	family, model, stepping   uint32
	level, cacheKiB, lineSize uint32
	physicalBits, virtualBits uint32
	megahertz                 float64
}

func identifyProcessor() processor {
	text := func(words ...uint32) string {
		return strings.TrimSpace(unix.ByteSliceToString(guest.SliceBytes(words)))
	}
	basic, version, sizes := cpu.ID(0, 0), cpu.ID(1, 0), cpu.ID(cpu.Extended+8, 0)[cpu.EAX]
	name1, name2, name3 := cpu.ID(cpu.Extended+2, 0), cpu.ID(cpu.Extended+3, 0), cpu.ID(cpu.Extended+4, 0)
	p := processor{
		vendor: text(basic[cpu.EBX], basic[cpu.EDX], basic[cpu.ECX]), name: text(slices.Concat(name1[:], name2[:], name3[:])...),
		family: version[cpu.EAX] >> 8 & 15, model: version[cpu.EAX] >> 4 & 15, stepping: version[cpu.EAX] & 15,
		level: basic[cpu.EAX], cacheKiB: cpu.ID(cpu.Extended+6, 0)[cpu.ECX] >> 16, lineSize: version[cpu.EBX] >> 8 & 0xff * 8,
		physicalBits: sizes & 0xff, virtualBits: sizes >> 8 & 0xff,
		flags: featureNames(basic[cpu.EAX]), megahertz: measureMegahertz(),
	}
	if p.family >= 6 {
		p.model += version[cpu.EAX] >> 16 & 15 << 4
	}
	if p.family == 15 {
		p.family += version[cpu.EAX] >> 20 & 0xff
	}
	return p
}

// measureMegahertz times the time-stamp counter, as Linux does at boot. It
// takes a median, since the thread may be preempted in one of the rounds.
func measureMegahertz() float64 {
	var rates [3]float64
	for i := range rates {
		start, first := time.Now(), cpu.Cycles()
		var elapsed time.Duration
		for elapsed < 100*time.Microsecond {
			elapsed = time.Since(start)
		}
		rates[i] = float64(cpu.Cycles()-first) / elapsed.Seconds() / 1e6
	}
	slices.Sort(rates[:])
	return rates[1]
}

// featureNames lists, by Linux's names, the features that a program can use or
// commonly asks about. Each row names a register's bits from the lowest up.
func featureNames(level uint32) string {
	var present []string
	for _, row := range []struct {
		leaf, subleaf, register uint32
		names                   string
	}{
		{1, 0, cpu.EDX, "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 - clflush - - - mmx fxsr sse sse2 ss ht"},
		{cpu.Extended + 1, 0, cpu.EDX, "- - - - - - - - - - - syscall - - - - - - - - nx - mmxext - - fxsr_opt pdpe1gb rdtscp - lm"},
		{1, 0, cpu.ECX, "pni pclmulqdq - - - - - - - ssse3 - - fma cx16 - - - pcid - sse4_1 sse4_2 x2apic movbe popcnt - aes xsave - avx f16c rdrand hypervisor"},
		{cpu.Extended + 1, 0, cpu.ECX, "lahf_lm - - - - abm sse4a misalignsse 3dnowprefetch - - xop - - - - fma4 - - - - tbm"},
		{7, 0, cpu.EBX, "fsgsbase - - bmi1 hle avx2 - smep bmi2 erms invpcid rtm - - - - avx512f avx512dq rdseed adx smap avx512ifma - clflushopt clwb - - - avx512cd sha_ni avx512bw avx512vl"},
		{0xd, 1, cpu.EAX, "xsaveopt xsavec xgetbv1 xsaves"},
		{7, 1, cpu.EAX, "- - - - avx_vnni avx512_bf16"},
		{7, 0, cpu.ECX, "- avx512vbmi umip - - waitpkg avx512_vbmi2 - gfni vaes vpclmulqdq avx512_vnni avx512_bitalg - avx512_vpopcntdq - - - - - - - rdpid - - cldemote - movdiri movdir64b"},
		{7, 0, cpu.EDX, "- - - - fsrm - - - avx512_vp2intersect - - - - - serialize - - - - - - - - avx512_fp16"},
		{cpu.Extended + 7, 0, cpu.EDX, "- - - - - - - - constant_tsc"},
	} {
		if row.leaf < cpu.Extended && row.leaf > level {
			continue
		}
		bits := cpu.ID(row.leaf, row.subleaf)[row.register]
		for bit, name := range strings.Fields(row.names) {
			if name != "-" && bits>>bit&1 != 0 {
				present = append(present, name)
			}
		}
	}
	return strings.Join(present, " ")
}

// show presents each processor as a core of one package.
func (p processor) show(out *textfs.Text, set kernel.ProcessorSet) {
	cpus := set.List()
	for _, n := range cpus {
		out.Printf("processor\t: %d\nvendor_id\t: %s\ncpu family\t: %d\nmodel\t\t: %d\nmodel name\t: %s\nstepping\t: %d\n",
			n, p.vendor, p.family, p.model, p.name, p.stepping)
		out.Printf("cpu MHz\t\t: %.3f\ncache size\t: %d KB\n", p.megahertz, p.cacheKiB)
		out.Printf("physical id\t: 0\nsiblings\t: %d\ncore id\t\t: %d\ncpu cores\t: %[1]d\n", len(cpus), n)
		out.Printf("fpu\t\t: yes\nfpu_exception\t: yes\ncpuid level\t: %d\nwp\t\t: yes\nflags\t\t: %s\n", p.level, p.flags)
		out.Printf("bogomips\t: %.2f\nclflush size\t: %d\ncache_alignment\t: %[2]d\n", 2*p.megahertz, p.lineSize)
		out.Printf("address sizes\t: %d bits physical, %d bits virtual\npower management:\n\n", p.physicalBits, p.virtualBits)
	}
}

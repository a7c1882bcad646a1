package kernel

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A ProcessorSet is some of the host's processors.
type ProcessorSet unix.CPUSet

// Processors returns those that guests run on.
func (k *Kernel) Processors() ProcessorSet {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		set.Set(0) // the host has more than a set can hold
	}
	return ProcessorSet(set)
}

// Has reports whether a processor is in the set.
func (s ProcessorSet) Has(cpu int) bool { return (*unix.CPUSet)(&s).IsSet(cpu) }

// Count is the number of processors in the set.
func (s ProcessorSet) Count() int { return (*unix.CPUSet)(&s).Count() }

// Add puts a processor in the set.
func (s *ProcessorSet) Add(cpu int) { (*unix.CPUSet)(s).Set(cpu) }

// List returns the processors' numbers in order.
func (s ProcessorSet) List() (cpus []int) {
	set := unix.CPUSet(s)
	for cpu, count := 0, set.Count(); len(cpus) < count; cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// String spells the set as Linux does a list: "0-3,8".
func (s ProcessorSet) String() string {
	var runs []string
	for cpus := s.List(); len(cpus) > 0; {
		n := 1
		for n < len(cpus) && cpus[n] == cpus[0]+n {
			n++
		}
		run := strconv.Itoa(cpus[0])
		if n > 1 {
			run += "-" + strconv.Itoa(cpus[n-1])
		}
		runs, cpus = append(runs, run), cpus[n:]
	}
	return strings.Join(runs, ",")
}

// Mask spells the set as Linux does a mask: "1,0000000f".
func (s ProcessorSet) Mask() string {
	var text string
	for i := 2*len(s) - 1; i >= 0; i-- {
		switch word := uint32(s[i/2] >> (i % 2 * 32)); {
		case text != "":
			text += fmt.Sprintf(",%08x", word)
		case word != 0 || i == 0:
			text = fmt.Sprintf("%x", word)
		}
	}
	return text
}

// ParseProcessors is the inverse of ProcessorSet.String.
func ParseProcessors(list string) (ProcessorSet, error) {
	var set ProcessorSet
	for run := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' || r == '\n' }) {
		from, to, isRange := strings.Cut(run, "-")
		if !isRange {
			to = from
		}
		first, err1 := strconv.ParseUint(from, 10, 16)
		last, err2 := strconv.ParseUint(to, 10, 16)
		if err1 != nil || err2 != nil || last < first {
			return ProcessorSet{}, fmt.Errorf("%q is not a list of processors, such as 0-2,5", list)
		}
		for cpu := first; cpu <= last; cpu++ {
			set.Add(int(cpu))
		}
	}
	return set, nil
}

// narrowed returns the processors that are also in other, or s if there are none.
func (s ProcessorSet) narrowed(other ProcessorSet) ProcessorSet {
	for i := range s {
		other[i] &= s[i]
	}
	if other == (ProcessorSet{}) {
		return s
	}
	return other
}

package kernel

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestProcessorSetsPrintAsInLinux(t *testing.T) {
	for _, c := range []struct {
		cpus       []int
		list, mask string
	}{
		{nil, "", "0"},
		{[]int{1}, "1", "2"},
		{[]int{0, 1, 2, 3, 8}, "0-3,8", "10f"},
		{[]int{2, 63, 64}, "2,63-64", "1,80000000,00000004"},
	} {
		var set unix.CPUSet
		for _, cpu := range c.cpus {
			set.Set(cpu)
		}
		if s := ProcessorSet(set); s.String() != c.list || s.Mask() != c.mask {
			t.Errorf("%v prints as %q and %q, want %q and %q", c.cpus, s, s.Mask(), c.list, c.mask)
		}
	}
}

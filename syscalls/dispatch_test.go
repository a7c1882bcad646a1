package syscalls

import (
	"testing"
)

func TestEachSyscallHasOneHandlerAndAName(t *testing.T) {
	seen := map[string]bool{}
	for _, family := range families(Services{}) {
		for _, e := range family {
			if name := names[e.number]; name == "" || seen[name] {
				t.Errorf("syscall %d (%q) has no name, or two handlers", e.number, name)
			}
			seen[names[e.number]] = true
		}
	}
	for _, d := range List() {
		if supported := d.Support != Unsupported; supported != seen[d.Name] {
			t.Errorf("%s is listed as %s", d.Name, d.Support)
		}
	}
}

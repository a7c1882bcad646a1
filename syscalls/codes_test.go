package syscalls

import (
	"slices"
	"testing"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

func TestEachCodeInATraceCanBeParsed(t *testing.T) {
	tried := 0
	for _, d := range List() {
		codes, ok := CodesOf(d.Number)
		if !ok {
			continue
		}
		named := codes.parameter.codes()
		for _, c := range slices.Concat(named, guest.Names{{0x7fff_0000_7fff, "0x7fff00007fff"}}) {
			if code, ok := codes.Parse(c.Name); code != c.Value || !ok || codeName(named, code) != c.Name {
				t.Errorf("%s: %s is %#x, and shows as %s", d.Name, c.Name, code, codeName(named, code))
			}
			tried++
		}
	}
	if tried == 0 {
		t.Error("no syscall has codes")
	}
}

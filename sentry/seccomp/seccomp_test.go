package seccomp

import (
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

var numbers = map[string]uint32{"read": 0, "write": 1, "socket": 41, "clone": 56, "personality": 135, "clone3": 435}

func judge(f *Filter, number int32, args ...uint64) Verdict {
	c := Call{Number: number, Arch: unix.AUDIT_ARCH_X86_64}
	copy(c.Args[:], args)
	verdict, _ := f.Judge(&c)
	return verdict
}

func TestProfileOfAnEngine(t *testing.T) {
	is := func(index uint, value uint64) specs.LinuxSeccompArg {
		return specs.LinuxSeccompArg{Index: index, Value: value, Op: specs.OpEqualTo}
	}
	f, err := FromProfile(&specs.LinuxSeccomp{
		DefaultAction: specs.ActErrno,
		Architectures: []specs.Arch{specs.ArchX86_64, specs.ArchX86},
		Syscalls: []specs.LinuxSyscall{
			{Names: []string{"read", "_llseek"}, Action: specs.ActAllow},
			{Names: []string{"read"}, Action: specs.ActKill},
			{Names: []string{"personality"}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{is(0, 0), is(0, 8)}},
			{Names: []string{"socket"}, Action: specs.ActErrno, ErrnoRet: new(uint(22)), Args: []specs.LinuxSeccompArg{is(0, 16), is(2, 9)}},
			{Names: []string{"socket"}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{{Index: 2, Value: 9, Op: specs.OpNotEqual}}},
			{Names: []string{"clone3"}, Action: specs.ActErrno},
		},
	}, numbers)
	if err != nil {
		t.Fatal(err)
	}
	const denied, absent = Errno | Verdict(unix.EPERM), Errno | Verdict(unix.ENOSYS)
	for _, c := range []struct {
		number int32
		args   []uint64
		want   Verdict
	}{
		{0, nil, Allow}, {1, nil, denied}, {135, []uint64{0}, Allow}, {135, []uint64{8}, Allow}, {135, []uint64{8 | 1<<32}, denied},
		{41, []uint64{16, 0, 0}, Allow}, {41, []uint64{16, 0, 9}, Errno | 22}, {41, []uint64{2, 0, 9}, denied},
		{435, nil, denied}, {436, nil, absent}, {x32Bit, nil, KillThread},
	} {
		if got := judge(f, c.number, c.args...); got != c.want {
			t.Errorf("syscall %d %v: verdict %#x, want %#x", c.number, c.args, got, c.want)
		}
	}
	if got, _ := f.Judge(&Call{Arch: unix.AUDIT_ARCH_I386}); got != absent {
		t.Errorf("a 32-bit syscall: verdict %#x", got)
	}
	if !f.AlwaysAllows(0) || f.AlwaysAllows(1) || f.AlwaysAllows(135) || f.AlwaysAllows(41) {
		t.Error("only read should be cached")
	}
}

func TestOperatorsCompareAllBits(t *testing.T) {
	half := rapid.Uint64Range(0, 3)
	word := rapid.Custom(func(t *rapid.T) uint64 { return half.Draw(t, "high")<<62 | half.Draw(t, "low")<<30 })
	rapid.Check(t, func(t *rapid.T) {
		a, b, two := word.Draw(t, "argument"), word.Draw(t, "value"), word.Draw(t, "valueTwo")
		for op, want := range map[specs.LinuxSeccompOperator]bool{
			specs.OpEqualTo: a == b, specs.OpNotEqual: a != b, specs.OpLessThan: a < b, specs.OpLessEqual: a <= b,
			specs.OpGreaterThan: a > b, specs.OpGreaterEqual: a >= b, specs.OpMaskedEqual: a&b == two&b,
		} {
			args := []specs.LinuxSeccompArg{{Index: 0, Op: specs.OpEqualTo}, {Index: 5, Value: b, ValueTwo: two, Op: op}}
			f, err := FromProfile(&specs.LinuxSeccomp{
				DefaultAction: specs.ActTrap, Syscalls: []specs.LinuxSyscall{{Names: []string{"write"}, Action: specs.ActAllow, Args: args}},
			}, numbers)
			if err != nil {
				t.Fatal(err)
			}
			if got := judge(f, 1, 0, 0, 0, 0, 0, a) == Allow; got != want {
				t.Fatalf("%s is %v", op, got)
			}
		}
	})
}

func TestBadProfileNamesTheCause(t *testing.T) {
	for want, entry := range map[string]specs.LinuxSyscall{
		`syscalls[0]: unknown action "SCMP_ACT_MAYBE"`: {Action: "SCMP_ACT_MAYBE"},
		"SCMP_ACT_NOTIFY is not supported":             {Action: specs.ActNotify},
		"index 6":                                      {Action: specs.ActTrap, Args: []specs.LinuxSeccompArg{{Index: 6, Op: specs.OpEqualTo}}},
		`unknown operator "near"`:                      {Action: specs.ActTrap, Args: []specs.LinuxSeccompArg{{Op: "near"}}},
	} {
		_, err := FromProfile(&specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: []specs.LinuxSyscall{entry}}, numbers)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

package seccomp

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/bpf"
)

// x32Bit marks the number of an x32 syscall.
const x32Bit = 1 << 30

// A rule is a verdict on one syscall, if all of its conditions hold.
type rule struct {
	when    []specs.LinuxSeccompArg
	verdict Verdict
}

// FromProfile compiles a bundle's linux.seccomp as runc does. numbers has the
// x86-64 syscalls by name; other names are passed over. A nil profile is no filter.
func FromProfile(profile *specs.LinuxSeccomp, numbers map[string]uint32) (*Filter, error) {
	if profile == nil || profile.DefaultAction == "" && len(profile.Syscalls) == 0 {
		return nil, nil
	}
	program, err := compile(profile, numbers)
	if err != nil {
		return nil, fmt.Errorf("linux.seccomp: %w", err)
	}
	f, err := New(program)
	if err != nil {
		return nil, fmt.Errorf("linux.seccomp: it needs %d instructions, and a filter can have %d", len(program), MaxInstructions)
	}
	f.Logs = slices.Contains(profile.Flags, specs.LinuxSeccompFlagLog)
	return f, nil
}

func compile(profile *specs.LinuxSeccomp, numbers map[string]uint32) ([]Instruction, error) {
	for _, flag := range profile.Flags {
		switch flag {
		case specs.LinuxSeccompFlagLog, specs.LinuxSeccompFlagSpecAllow, specs.LinuxSeccompFlagWaitKillableRecv, "SECCOMP_FILTER_FLAG_TSYNC":
		default:
			return nil, fmt.Errorf("unknown flag %q", flag)
		}
	}
	otherwise, err := verdictOf(profile.DefaultAction, profile.DefaultErrnoRet)
	if err != nil {
		return nil, fmt.Errorf("defaultAction: %w", err)
	}
	rules, newest, err := collectRules(profile.Syscalls, numbers, otherwise)
	if err != nil {
		return nil, err
	}

	// The kernel has no syscalls of the other two architectures, so their rules do not matter.
	foreign := func(arch specs.Arch) Instruction {
		if slices.Contains(profile.Architectures, arch) {
			return returning(Errno | Verdict(unix.ENOSYS))
		}
		return returning(KillThread)
	}
	program := []Instruction{
		bpf.Stmt(opLoad, offsetArch), bpf.Jump(opEqual, unix.AUDIT_ARCH_X86_64, 1, 0), foreign(specs.ArchX86),
		// -1 is no syscall: a tracer has skipped it.
		bpf.Stmt(opLoad, offsetNumber), bpf.Jump(opEqual, 1<<32-1, 2, 0), bpf.Jump(opAtOrUp, x32Bit, 0, 1), foreign(specs.ArchX32),
	}

	// Verdicts that rest on arguments are not cached, so those syscalls go first.
	var plain []Instruction
	for _, number := range slices.Sorted(maps.Keys(rules)) {
		if first := rules[number][0]; first.when == nil {
			plain = append(plain, bpf.Jump(opEqual, number, 0, 1), returning(first.verdict))
			continue
		}
		var body []Instruction
		for _, r := range rules[number] {
			body = append(body, r.compile()...)
		}
		program = append(program, bpf.Jump(opEqual, number, 1, 0), bpf.Stmt(opJump, uint32(len(body)+1)))
		program = append(append(program, body...), returning(otherwise))
	}
	program = append(program, plain...)

	// A syscall that is newer than the profile must look absent, or libc would
	// not fall back on an older one.
	if action := otherwise.Action(); newest >= 0 && action != Allow && action != Log && action != Trace {
		program = append(program, bpf.Jump(opAbove, uint32(newest), 0, 1), returning(Errno|Verdict(unix.ENOSYS)))
	}
	return append(program, returning(otherwise)), nil
}

func returning(v Verdict) Instruction { return bpf.Stmt(opReturn, uint32(v)) }

func verdictOf(action specs.LinuxSeccompAction, errno *uint) (Verdict, error) {
	data := Verdict(unix.EPERM)
	if errno != nil {
		if *errno > unix.SECCOMP_RET_DATA {
			return 0, fmt.Errorf("errno %d is too large", *errno)
		}
		data = Verdict(*errno)
	}
	switch action {
	case specs.ActKill, specs.ActKillThread:
		return KillThread, nil
	case specs.ActKillProcess:
		return KillProcess, nil
	case specs.ActTrap:
		return Trap, nil
	case specs.ActErrno:
		return Errno | data, nil
	case specs.ActTrace:
		return Trace | data, nil
	case specs.ActLog:
		return Log, nil
	case specs.ActAllow:
		return Allow, nil
	case specs.ActNotify:
		return 0, errors.New("SCMP_ACT_NOTIFY is not supported, because an agent on the host cannot act on a sandboxed process")
	}
	return 0, fmt.Errorf("unknown action %q", action)
}

// collectRules returns each syscall's rules, and the highest number named, or -1.
// A syscall's first rule without conditions is then its only one.
func collectRules(entries []specs.LinuxSyscall, numbers map[string]uint32, otherwise Verdict) (map[uint32][]rule, int, error) {
	rules, newest := map[uint32][]rule{}, -1
	for i, entry := range entries {
		alternatives, err := rulesOf(entry)
		if err != nil {
			return nil, 0, fmt.Errorf("syscalls[%d]: %w", i, err)
		}
		for _, name := range entry.Names {
			number, known := numbers[name]
			if !known {
				continue
			}
			newest = max(newest, int(number))
			switch have, first := rules[number], alternatives[0]; {
			case first.verdict == otherwise, have != nil && have[0].when == nil:
			case first.when == nil:
				rules[number] = alternatives
			default:
				rules[number] = append(have, alternatives...)
			}
		}
	}
	return rules, newest, nil
}

// rulesOf returns one rule, unless two conditions are about the same argument:
// then, as in runc, any one condition is enough.
func rulesOf(entry specs.LinuxSyscall) ([]rule, error) {
	verdict, err := verdictOf(entry.Action, entry.ErrnoRet)
	if err != nil || len(entry.Args) == 0 {
		return []rule{{verdict: verdict}}, err
	}
	var seen [len(Call{}.Args)]bool
	var apart []rule
	repeated := false
	for i, arg := range entry.Args {
		if arg.Index >= uint(len(seen)) {
			return nil, fmt.Errorf("args[%d]: index %d is past a syscall's six arguments", i, arg.Index)
		}
		if condition(arg, 0) == nil {
			return nil, fmt.Errorf("args[%d]: unknown operator %q", i, arg.Op)
		}
		repeated, seen[arg.Index] = repeated || seen[arg.Index], true
		apart = append(apart, rule{entry.Args[i : i+1], verdict})
	}
	if repeated {
		return apart, nil
	}
	return []rule{{entry.Args, verdict}}, nil
}

// compile builds backwards, so that each condition knows how far the next rule is.
func (r rule) compile() []Instruction {
	code := []Instruction{returning(r.verdict)}
	for _, arg := range r.when {
		code = append(condition(arg, uint8(len(code))), code...)
	}
	return code
}

// condition returns code that falls off its end if arg holds, and otherwise skips
// rest instructions more. It is nil for an unknown operator.
func condition(arg specs.LinuxSeccompArg, rest uint8) []Instruction {
	offset := offsetArgs + 8*uint32(arg.Index)
	loadLow, loadHigh := bpf.Stmt(opLoad, offset), bpf.Stmt(opLoad, offset+4)
	low, high := uint32(arg.Value), uint32(arg.Value>>32)
	// ordered skips above or below, as the argument compares by op.
	ordered := func(op uint16, above, below uint8) []Instruction {
		return []Instruction{
			loadHigh, bpf.Jump(opAbove, high, above+3, 0), bpf.Jump(opEqual, high, 0, below+2),
			loadLow, bpf.Jump(op, low, above, below),
		}
	}
	switch arg.Op {
	case specs.OpEqualTo:
		return []Instruction{loadHigh, bpf.Jump(opEqual, high, 0, rest+2), loadLow, bpf.Jump(opEqual, low, 0, rest)}
	case specs.OpNotEqual:
		return []Instruction{loadHigh, bpf.Jump(opEqual, high, 0, 2), loadLow, bpf.Jump(opEqual, low, rest, 0)}
	case specs.OpGreaterThan:
		return ordered(opAbove, 0, rest)
	case specs.OpGreaterEqual:
		return ordered(opAtOrUp, 0, rest)
	case specs.OpLessEqual:
		return ordered(opAbove, rest, 0)
	case specs.OpLessThan:
		return ordered(opAtOrUp, rest, 0)
	case specs.OpMaskedEqual:
		want := arg.ValueTwo & arg.Value
		return []Instruction{
			loadHigh, bpf.Stmt(opAnd, high), bpf.Jump(opEqual, uint32(want>>32), 0, rest+3),
			loadLow, bpf.Stmt(opAnd, low), bpf.Jump(opEqual, uint32(want), 0, rest),
		}
	}
	return nil
}

// Only returns a filter that kills a thread for any syscall but a few.
func Only(numbers ...uint32) *Filter {
	program := []Instruction{
		bpf.Stmt(opLoad, offsetArch), bpf.Jump(opEqual, unix.AUDIT_ARCH_X86_64, 1, 0), returning(KillThread), bpf.Stmt(opLoad, offsetNumber),
	}
	for _, number := range numbers {
		program = append(program, bpf.Jump(opEqual, number, 0, 1), returning(Allow))
	}
	f, _ := New(append(program, returning(KillThread))) // it is valid
	return f
}

package surface

import (
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/trace"
)

// Needs has the syscalls of a program. Each maps to 0 if it is carried out, and
// otherwise to the errno with which the program was seen to do without it.
type Needs map[string]unix.Errno

// Needs leaves out the numbers that Linux does not have.
func (r *Report) Needs() Needs {
	needs := Needs{}
	for _, s := range r.Syscalls {
		if s.Family == "" {
			continue
		}
		needs[s.Name] = 0
		if s.Refusal != "" {
			needs[s.Name] = unix.ENOSYS
			if rule, err := trace.ParseRule(trace.Denied, s.Name+"="+s.Refusal); err == nil {
				needs[s.Name] = rule.Errno
			}
		}
	}
	return needs
}

// Add takes in the needs of another run.
func (n Needs) Add(other Needs) {
	for name, errno := range other {
		if _, has := n[name]; !has || errno == 0 {
			n[name] = errno
		}
	}
}

// An addition is syscalls that a profile allows though no trace may show them.
type addition struct{ why, names string }

// additions has what runc 1.1 and 1.4 and crun 1.8 were seen to call between installing
// the filter and execve, and what their libraries may call then.
func additions() []addition {
	return []addition{
		{
			"Linux makes these for any program: to restart a call, to leave a signal handler, to end, and where the vDSO cannot answer",
			"restart_syscall rt_sigreturn exit exit_group clock_gettime clock_getres gettimeofday time getcpu",
		},
		{
			"The runtime starts the program under the filter",
			"execve read write close close_range openat openat2 fcntl fstat fstatfs newfstatat statx getdents64 epoll_ctl getpid",
		},
		{
			"Without no-new-privileges, the runtime also takes on the user, capabilities and folder under the filter",
			"capget capset prctl setuid setgid setgroups setresuid setresgid fchown chdir getcwd faccessat2 getppid rt_sigaction",
		},
		{
			"runc is a Go program, which may at any time wait, be preempted, grow or start a thread",
			"futex nanosleep sched_yield epoll_pwait tgkill mmap munmap mprotect madvise " +
				"rt_sigprocmask sigaltstack gettid set_robust_list rseq sched_getaffinity",
		},
	}
}

// InEveryProfile reports whether a profile allows a syscall, whatever the Needs are.
func InEveryProfile(name string) bool {
	return name == "clone" || slices.ContainsFunc(additions(), func(a addition) bool { return slices.Contains(strings.Fields(a.names), name) })
}

// profile is linux.seccomp of the OCI specification, with the comments that the
// engines' own profiles have.
type profile struct {
	DefaultAction   specs.LinuxSeccompAction `json:"defaultAction"`
	DefaultErrnoRet uint                     `json:"defaultErrnoRet"`
	Architectures   []specs.Arch             `json:"architectures"`
	Syscalls        []profileRule            `json:"syscalls"`
}

type profileRule struct {
	Comment string `json:"comment"`
	specs.LinuxSyscall
}

func (p *profile) add(why string, rule specs.LinuxSyscall) {
	if slices.Sort(rule.Names); len(rule.Names) > 0 {
		p.Syscalls = append(p.Syscalls, profileRule{why, rule})
	}
}

// WriteProfile writes a seccomp profile under which all other syscalls fail with ENOSYS.
func (n Needs) WriteProfile(w io.Writer) error {
	p := profile{DefaultAction: specs.ActErrno, DefaultErrnoRet: uint(unix.ENOSYS), Architectures: []specs.Arch{specs.ArchX86_64}}
	allowed := map[string]bool{}
	allow := func(why string, names []string) {
		names = slices.DeleteFunc(names, func(name string) bool { return allowed[name] })
		for _, name := range names {
			allowed[name] = true
		}
		p.add(why, specs.LinuxSyscall{Names: names, Action: specs.ActAllow})
	}
	allow("The program called these", slices.DeleteFunc(slices.Collect(maps.Keys(n)), func(name string) bool { return n[name] != 0 }))
	if _, asked := n["landlock_create_ruleset"]; asked {
		allow("The program would confine itself on Linux", []string{"landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"})
	}
	for _, a := range additions() {
		allow(a.why, strings.Fields(a.names))
	}
	if !allowed["clone"] {
		allowed["clone"] = true
		thread := specs.LinuxSeccompArg{Value: unix.CLONE_THREAD, ValueTwo: unix.CLONE_THREAD, Op: specs.OpMaskedEqual}
		p.add("A thread of runc's, but no process", specs.LinuxSyscall{Names: []string{"clone"}, Action: specs.ActAllow, Args: []specs.LinuxSeccompArg{thread}})
	}

	// These have rules because an old engine ignores defaultErrnoRet, and libc falls
	// back from clone3 only on ENOSYS.
	fallbacks := Needs{"clone3": unix.ENOSYS}
	maps.Copy(fallbacks, n)
	refused := map[unix.Errno][]string{}
	for name, errno := range fallbacks {
		if !allowed[name] {
			refused[errno] = append(refused[errno], name)
		}
	}
	for _, errno := range slices.Sorted(maps.Keys(refused)) {
		p.add("Their callers do without these after "+trace.ErrnoName(errno),
			specs.LinuxSyscall{Names: refused[errno], Action: specs.ActErrno, ErrnoRet: new(uint(errno))})
	}
	return writeJSON(w, p)
}

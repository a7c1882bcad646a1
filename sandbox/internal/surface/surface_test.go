package surface

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/syscalls"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// traceOf makes calls of the events that have no kind.
func traceOf(header trace.Header, events ...trace.Event) []byte {
	text := header.AppendJSON(nil)
	for _, e := range events {
		if e.Kind == "" {
			e.Kind = trace.Syscall
		}
		text = e.AppendJSON(text)
	}
	return (&trace.Event{Kind: trace.End, Events: int64(len(events))}).AppendJSON(text)
}

func read(t *testing.T, text []byte) *Report {
	t.Helper()
	r, err := Read(bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func reportOf(t *testing.T, events ...trace.Event) *Report {
	t.Helper()
	return read(t, traceOf(trace.Header{}, events...))
}

func written(t *testing.T, r *Report, format Format) string {
	t.Helper()
	var out strings.Builder
	if err := r.Write(&out, format); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s: -want +got:\n%s", what, diff)
	}
}

func shellRun() []byte {
	return traceOf(trace.Header{Command: []string{"sh", "-c", "ls"}},
		trace.Event{Kind: trace.Exec, PID: 1, Program: "/bin/sh", Args: []string{"sh", "-c", "ls"}},
		trace.Event{Time: 1, PID: 1, Program: "/bin/sh", Syscall: "openat", Paths: []string{"/proc/1/task/7/fd/3"}, Duration: 2},
		trace.Event{Kind: trace.Fork, Time: 4, PID: 2, Parent: 1, Program: "/bin/sh"},
		trace.Event{Kind: trace.Exec, Time: 5, PID: 2, Parent: 1, Program: "/bin/ls", Args: []string{"ls"}},
		trace.Event{Time: 6, PID: 2, Program: "/bin/ls", Syscall: "openat", Paths: []string{"/proc/2/task/2/fd/9"}, Errno: "ENOENT", Duration: 3},
		trace.Event{Time: 7, PID: 2, Program: "/bin/ls", Syscall: "openat", Paths: []string{"/process"}},
		trace.Event{Time: 8, PID: 2, Program: "/bin/ls", Syscall: "ioctl", Code: "FIEMAP", Errno: "ENOTTY", Unsupported: trace.NoArguments},
		trace.Event{Time: 9, PID: 2, Program: "/bin/ls", Syscall: "bpf", Errno: "EPERM", Unsupported: trace.NoSyscall},
		trace.Event{Kind: trace.Exit, Time: 10, PID: 2, Program: "/bin/ls", Status: 2},
		trace.Event{Kind: trace.Signal, Time: 11, PID: 1, Program: "/bin/sh", Signal: "SIGCHLD"},
	)
}

func TestEachTableSumsItsEvents(t *testing.T) {
	failed := Tally{1, 1, 0}
	same(t, "report", read(t, shellRun()), &Report{
		Format: reportFormat, Version: 1, Command: []string{"sh", "-c", "ls"}, Duration: 11, Total: Tally{5, 3, 5}, Warnings: []string{},
		Syscalls: []Syscall{
			{"openat", "file", Tally{3, 1, 5}, map[string]uint64{"ENOENT": 1}, ""},
			{"bpf", "debug", failed, map[string]uint64{"EPERM": 1}, "EPERM"},
			{"ioctl", "descriptor", failed, map[string]uint64{"ENOTTY": 1}, ""},
		},
		Programs: []Program{
			{"/bin/ls", Tally{4, 3, 3}, []Use{{"openat", "", Tally{2, 1, 3}}, {"bpf", "", failed}, {"ioctl", "", failed}}},
			{"/bin/sh", Tally{1, 0, 2}, []Use{{"openat", "", Tally{1, 0, 2}}}},
		},
		Codes:       []Use{{"ioctl", "FIEMAP", failed}},
		Paths:       []Use{{"openat", "/proc/PID/task/TID/fd/N", Tally{2, 1, 5}}},
		Unsupported: []Use{{"ioctl", "FIEMAP: ENOTTY", failed}, {"bpf", "the syscall: EPERM", failed}},
		Signals:     []Use{{"", "SIGCHLD", Tally{Calls: 1}}},
		Timeline: []Span{
			{1, 0, "/bin/sh", "sh -c ls", 0, 11, 1, ""},
			{2, 1, "/bin/sh", "", 4, 5, 0, "exec"},
			{2, 1, "/bin/ls", "ls", 5, 10, 4, "status 2"},
		},
	})
}

func TestATruncatedTraceIsReadUpToTheCut(t *testing.T) {
	whole := shellRun()
	r := read(t, whole[:bytes.Index(whole, []byte(`"bpf"`))])
	same(t, "calls", r.Total.Calls, 4)
	for _, format := range []Format{Table, JSON, CSV, HTML} {
		if !strings.Contains(written(t, r, format), "the trace is truncated") {
			t.Errorf("the %s has no warning", format)
		}
	}
}

func TestAReportOfVersionOneIsRead(t *testing.T) {
	text, err := os.ReadFile("testdata/version1.json")
	if err != nil {
		t.Fatal(err)
	}
	r := read(t, text)
	same(t, "the first host process", r.Host.Processes[0].Name, "stub")
	same(t, "written again", written(t, r, JSON), string(text))
	r.Host = Host{}
	same(t, "report", r, read(t, shellRun()))
}

func TestOtherFilesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                "it is empty",
		"\x7fELF\x02\x01": "it is not a trace",
		`{"format":"x"}`:  "it is not a trace",
		`{"format":"redoubt-surface","version":2,"syscalls":7}`: "of version 2",
		`{"format":"redoubt-surface","version":1,"syscalls":[`:  "the report is damaged",
		`{"format":"redoubt-surface"}`:                          "it has no version",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestGuestTextStaysText(t *testing.T) {
	for _, text := range []string{"=1+1", " @SUM(1)", "a;-2", `a;"+2`, "\t=1", "\x1b[2J\r\n=x\u202e,\"", `"><script>alert(1)</script>`} {
		r := read(t, traceOf(trace.Header{Command: []string{text}, Only: []string{text}},
			trace.Event{Kind: trace.Exec, Program: text, Args: []string{text}},
			trace.Event{Program: text, Syscall: text, Code: text, Errno: text, Paths: []string{"/dev/" + text}, Unsupported: trace.NoArguments},
			trace.Event{Kind: trace.Signal, Signal: text},
			trace.Event{Kind: trace.Exit, Signal: text}))
		r.Host = Host{text, []HostProcess{{text, []HostCall{{text, Allowance(text), []string{text}}}}}}
		outputs := map[Format][]string{HTML: {written(t, r, HTML)}}
		for _, format := range []Format{Table, JSON, CSV} {
			var diff strings.Builder
			if err := Compare(reportOf(t), r).Write(&diff, format); err != nil {
				t.Fatal(err)
			}
			outputs[format] = []string{written(t, r, format), diff.String()}
		}
		for format, texts := range outputs {
			if strings.ContainsFunc(strings.Join(texts, ""), func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
				t.Errorf("%q: the %s has a control character", text, format)
			}
		}
		same(t, "scripts in the page", strings.Count(outputs[HTML][0], "<script"), 1)
		for _, table := range outputs[CSV] {
			records, err := csv.NewReader(strings.NewReader(table)).ReadAll()
			if same(t, "lines of CSV", len(records), strings.Count(table, "\n")); err != nil {
				t.Fatal(err)
			}
			for _, cell := range slices.Concat(slices.Concat(records...), strings.Split(table, ";")) {
				if strings.IndexAny(strings.TrimLeft(cell, ` "`), "=+-@") == 0 {
					t.Errorf("%q: the cell %q is a formula", text, cell)
				}
			}
		}
	}
}

func TestComparingFindsWhatOneRunLacks(t *testing.T) {
	read1 := trace.Event{Syscall: "read", Program: "p"}
	a := reportOf(t, read1, trace.Event{Syscall: "fcntl", Code: "F_GETFL", Program: "p"})
	b := reportOf(t, read1, trace.Event{Syscall: "read", Errno: "EIO", Program: "p"})
	d := Compare(a, b)
	same(t, "changes", d.Changes, []Change{
		{syscallRow, "fcntl", "", 1, 0}, {syscallRow, "read", "", 1, 2}, {errnoRow, "read", "EIO", 0, 1}, {codeRow, "fcntl", "F_GETFL", 1, 0},
	})
	same(t, "they differ", d.Differs(), true)
	same(t, "counts alone differ", Compare(reportOf(t, read1), reportOf(t, read1, read1)).Differs(), false)
}

// verdicts has what a profile does with each syscall that it names.
func verdicts(t *testing.T, r *Report) map[string]string {
	var p specs.LinuxSeccomp
	if err := json.Unmarshal([]byte(written(t, r, Seccomp)), &p); err != nil {
		t.Fatal(err)
	}
	all := map[string]string{}
	for _, rule := range p.Syscalls {
		for _, name := range rule.Names {
			if all[name] != "" || !slices.ContainsFunc(syscalls.List(), func(d syscalls.Description) bool { return d.Name == name }) {
				t.Errorf("%s is named twice, or is no syscall", name)
			}
			if all[name] = "allow"; rule.Action == specs.ActErrno {
				all[name] = trace.ErrnoName(unix.Errno(*rule.ErrnoRet))
			} else if len(rule.Args) > 0 {
				all[name] = "some"
			}
		}
	}
	return all
}

func TestAProfileAllowsForHowLinuxDiffers(t *testing.T) {
	missing := func(name, errno string) trace.Event {
		return trace.Event{Syscall: name, Errno: errno, Unsupported: trace.NoSyscall}
	}
	got := verdicts(t, reportOf(t,
		trace.Event{Syscall: "socket", Errno: "EAFNOSUPPORT", Unsupported: trace.NoArguments},
		trace.Event{Syscall: "uname", Errno: "EPERM", Mark: trace.Denied},
		trace.Event{Syscall: "kill", Errno: "EPERM", Mark: trace.Denied}, trace.Event{Syscall: "kill"},
		trace.Event{Syscall: "setsid", Mark: trace.Faked},
		missing("io_uring_setup", "ENOSYS"), missing("landlock_create_ruleset", "ENOSYS"), missing("rseq", "ENOSYS"), missing("syscall_0x3e7", "ENOSYS")))
	for name, want := range map[string]string{
		"socket": "allow", "uname": "EPERM", "kill": "allow", "setsid": "allow", "io_uring_setup": "ENOSYS", "landlock_restrict_self": "allow", "rseq": "allow",
		"clock_gettime": "allow", "restart_syscall": "allow", "execve": "allow", "clone": "some", "clone3": "ENOSYS", "ptrace": "",
	} {
		same(t, name, got[name], want)
	}
	got = verdicts(t, reportOf(t, trace.Event{Syscall: "clone"}, trace.Event{Syscall: "clone3"}))
	same(t, "for a program that clones", []string{got["clone"], got["clone3"], got["landlock_add_rule"]}, []string{"allow", "allow", ""})
}

func TestAPartialTraceGivesNoProfile(t *testing.T) {
	for _, header := range []trace.Header{{Only: []string{"file"}}, {Attached: true}} {
		if err := read(t, traceOf(header)).Write(new(bytes.Buffer), Seccomp); err == nil {
			t.Errorf("%+v gave a profile", header)
		}
	}
}

func TestTheHostsSurfaceIsThatOfTheFilters(t *testing.T) {
	allowances := map[string]map[string]Allowance{}
	for _, process := range HostOf(boot.Systrap).Processes {
		allowances[process.Name] = map[string]Allowance{}
		for _, call := range process.Syscalls {
			allowances[process.Name][call.Name] = call.Allowed
		}
	}
	same(t, "the stub", allowances["stub"], map[string]Allowance{
		"rt_sigreturn": restricted, "futex": restricted, "sched_yield": restricted,
		"mmap": byOrder, "munmap": byOrder, "mprotect": byOrder, "mremap": byOrder, "madvise": byOrder, "clone": byOrder,
	})
	sentry := allowances["Sentry"]
	same(t, "the Sentry's count", len(sentry), len(filter.Allowed(boot.HostCalls(boot.Systrap))))
	same(t, "the Sentry", []Allowance{sentry["read"], sentry["sendmsg"], sentry["openat"]}, []Allowance{always, restricted, ""})
	same(t, "the others", []Allowance{allowances["gofer"]["openat2"], allowances["broker"]["socket"]}, []Allowance{always, restricted})
}

func FuzzAnyFileThatIsReadCanBeWritten(f *testing.F) {
	report, err := os.ReadFile("testdata/version1.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(report)
	f.Add(shellRun())
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := Read(bytes.NewReader(text))
		if err != nil {
			return
		}
		r.Partial = ""
		for _, format := range []Format{Table, JSON, CSV, Seccomp, HTML} {
			if strings.ContainsFunc(written(t, r, format), func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
				t.Errorf("the %s has a control character", format)
			}
		}
	})
}

func TestAProfileKeepsRefusingWhatTheContainersFilterDid(t *testing.T) {
	r := reportOf(t,
		trace.Event{Syscall: "unshare", Errno: "EPERM", Mark: trace.Filtered},
		trace.Event{Syscall: "socket", Errno: "EPERM", Mark: trace.Filtered},
		trace.Event{Syscall: "socket"},
		// A handler of SIGSYS, or a supervisor, must still get these.
		trace.Event{Syscall: "getuid", Unfinished: true, Mark: trace.Filtered},
		trace.Event{Syscall: "mount", Errno: "ERESTARTSYS", Mark: trace.Filtered},
	)
	same(t, "needs", r.Needs(), Needs{"unshare": unix.EPERM, "socket": 0, "getuid": 0, "mount": 0})
}

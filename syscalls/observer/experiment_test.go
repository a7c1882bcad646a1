package observer

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/syscalls"
)

func TestSelection(t *testing.T) {
	probes := []string{"read", "socket", "bind", "time", "nanosleep", "io_uring_setup"}
	for filter, want := range map[string]string{
		"":               "read socket bind time nanosleep io_uring_setup other",
		"none":           "",
		"read network":   "read socket bind",
		"%network !bind": "socket",
		"!%io !%time":    "socket bind other",
		"time":           "time",
		"%time":          "time nanosleep",
	} {
		s, err := Select(strings.Fields(filter))
		if err != nil {
			t.Fatal(err)
		}
		got := slices.DeleteFunc(slices.Clone(probes), func(name string) bool {
			number, _ := syscalls.Number(name)
			return !s.has(&kernel.Syscall{Number: number})
		})
		if s.has(&kernel.Syscall{Number: 9999}) && s.has(&kernel.Syscall{Foreign: true}) {
			got = append(got, "other")
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q selects %v, want %s", filter, got, want)
		}
	}
	for _, word := range []string{"", "!", "%", "%read", "opne"} {
		if _, err := Select([]string{word}); err == nil {
			t.Errorf("%q is accepted", word)
		}
	}
}

func TestNarrowestRuleAnswers(t *testing.T) {
	x, err := NewExperiment([]string{"ioctl", "ioctl:tcgets@2=EIO", "setsockopt:TCP_NODELAY"}, []string{"ioctl:0x5401"})
	if err != nil {
		t.Fatal(err)
	}
	for i, c := range []struct {
		call kernel.Syscall
		want string
	}{
		{kernel.Syscall{Number: unix.SYS_IOCTL, Args: kernel.SyscallArgs{0, unix.TCGETS}}, "ioctl:0x5401"},
		{kernel.Syscall{Number: unix.SYS_IOCTL, Args: kernel.SyscallArgs{0, unix.TCSETS}}, "ioctl"},
		{kernel.Syscall{Number: unix.SYS_IOCTL, Foreign: true}, ""},
		{kernel.Syscall{Number: unix.SYS_IOCTL, Args: kernel.SyscallArgs{0, 1<<32 | unix.TCGETS}}, "ioctl:tcgets@2=EIO"},
		{kernel.Syscall{Number: unix.SYS_IOCTL, Args: kernel.SyscallArgs{0, unix.TCGETS}}, "ioctl:0x5401"},
		{kernel.Syscall{Number: unix.SYS_SETSOCKOPT, Args: kernel.SyscallArgs{0, unix.SOL_TCP, unix.TCP_NODELAY}}, "setsockopt:TCP_NODELAY"},
		{kernel.Syscall{Number: unix.SYS_SETSOCKOPT, Args: kernel.SyscallArgs{0, unix.SOL_SOCKET, unix.TCP_NODELAY}}, ""},
		{kernel.Syscall{Number: 9999}, ""},
	} {
		got := ""
		if r := x.answer(&c.call); r != nil {
			got = r.String()
		}
		if got != c.want {
			t.Errorf("call %d is answered by %q, want %q", i, got, c.want)
		}
	}
}

func TestBadRulesAreExplained(t *testing.T) {
	for rule, want := range map[string]string{
		"opne":        `--deny opne: there is no syscall "opne"`,
		"read:1":      "read has no codes",
		"bpf:1":       "bpf has no codes",
		"ioctl:TCGET": `ioctl has no code "TCGET"`,
		"getpid":      "--fake getpid: those calls are already denied",
	} {
		if _, err := NewExperiment([]string{rule}, []string{"getpid"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rule, err, want)
		}
	}
}
